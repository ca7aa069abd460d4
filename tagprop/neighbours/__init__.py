"""Vectors to neighbourhoods."""
