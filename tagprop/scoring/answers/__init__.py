"""How the owner's answers change the probabilities between two runs."""
