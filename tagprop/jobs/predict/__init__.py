"""The predict stage: the probabilities, every image's votes, and a table of proposals."""
