"""Comparing any images of a version with each other, and with text."""
