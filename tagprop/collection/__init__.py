"""What users bring and take away: folders, images, tag tables and vector files."""
