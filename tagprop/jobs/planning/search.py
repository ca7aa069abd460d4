"""Which kind of search a collection gets, and how deep it goes."""

# `auto` turns to the index at this many training images, and back only well below, so that a collection
# of about this size does not change sides every night.
APPROXIMATE_FROM, EXACT_BELOW = 20_000, 10_000
MIN_MEASURED = 100  # The sketch ranks roughly, so a small K is chosen from more by the true distances.
SPARE_DEPTH = 1.25  # Lists are kept longer than needed, so that a few deletions do not force a new search.
EXACT_SAMPLE = 1000  # The images that are also searched for exactly, to see what the index loses.


def is_approximate(search: str, n_references: int, has_index: bool) -> bool:
    if search != "auto":
        return search == "approximate"
    return n_references >= (EXACT_BELOW if has_index else APPROXIMATE_FROM)
