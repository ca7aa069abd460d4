"""The codebooks and describe stages: from files to descriptors, and then the catalog."""
