"""The names of tags: their spelling, hierarchies, separators and limits."""
