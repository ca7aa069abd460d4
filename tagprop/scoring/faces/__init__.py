"""The people whom the owner has named, and their probabilities on images."""
