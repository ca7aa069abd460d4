"""Finding the faces in an image, and giving each a vector. It is done only where the owner asks for it."""
