"""The arithmetic that turns votes into calibrated probabilities."""
