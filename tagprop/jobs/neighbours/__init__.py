"""The neighbours stage: scales, the search index, and each image's nearest tagged images."""
