"""The end of the describe stage: the scales, the search index, and the ids that new images keep for life."""
