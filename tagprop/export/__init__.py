"""Proposals for other programs, with one module for each format."""
