"""Finding images by tags, text, likeness, folder and date."""
