"""Neighbourhoods and tags to scores."""
