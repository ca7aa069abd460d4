"""Answers from a published version and the owner's decisions, for the page, the command line and Python."""
