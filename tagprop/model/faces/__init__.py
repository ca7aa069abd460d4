"""The arithmetic of faces: comparing them, and learning who is who from names on whole photos."""
