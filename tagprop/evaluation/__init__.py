"""How good the scores are. `logits`, `probabilities`, `labels` and `truth` are images × tags."""
