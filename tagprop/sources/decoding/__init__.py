"""What each kind of image file needs beyond Pillow, with a module for each."""
