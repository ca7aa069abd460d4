"""Ways to score tags, and their calibration."""
