"""Tables of tags and of vectors, and matching their paths to the files."""
