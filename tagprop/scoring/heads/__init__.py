"""The heads: each is one way to score tags."""
