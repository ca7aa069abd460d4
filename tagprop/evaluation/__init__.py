"""Scores to measures."""
