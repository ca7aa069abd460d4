"""From an image's vectors to the probability of each tag: the heads, their calibration and the scorer."""
