"""Where an image's tags come from, with one module for each source."""
