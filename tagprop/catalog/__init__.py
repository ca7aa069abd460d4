"""Which images there are, their tags, the vocabulary and the owner's decisions."""
