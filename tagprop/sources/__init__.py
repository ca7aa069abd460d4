"""Users' files: finding them, decoding them, and reading their tags and dates."""
