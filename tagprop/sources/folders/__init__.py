"""Walking folders, and finding which files are images and which belong to an image."""
