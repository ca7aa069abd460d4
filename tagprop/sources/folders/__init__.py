"""Finding the images in a tree of folders, and the sidecars and RAW files that belong to each."""
