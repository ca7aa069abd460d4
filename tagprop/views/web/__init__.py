"""The page for search and review, and its JSON API."""
