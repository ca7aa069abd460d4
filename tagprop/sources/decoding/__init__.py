"""Decoding image files. Start at `images.decode`: the other modules add what Pillow lacks for a format."""
