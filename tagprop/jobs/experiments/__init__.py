"""Sweeps, comparisons and full distance matrices. Nothing here is published."""
