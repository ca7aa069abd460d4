"""A tag table in each of its formats, as a header and rows that can be read again and again."""
