"""Which kind of search a collection gets, and how deep it goes."""

from tagprop.store.catalog.schema import Flag
from tagprop.store.manifest import Manifest

# `auto` builds an index at this many images, and finds neighbours through it at this many training images.
# It turns back only well below, so that a collection of about this size does not change sides every night.
APPROXIMATE_FROM, EXACT_BELOW = 20_000, 10_000
MIN_MEASURED = 100  # The sketch ranks roughly, so a small K is chosen from more by the true distances.
SPARE_DEPTH = 1.25  # Lists are kept longer than needed, so that a few deletions do not force a new search.
EXACT_SAMPLE = 1000  # The images that are also searched for exactly, to see what the index loses.
FEW_TRAINING_IMAGES = 1000


def is_approximate(search: str, n_searched: int, was_approximate: bool) -> bool:
    if search != "auto":
        return search == "approximate"
    return n_searched >= (EXACT_BELOW if was_approximate else APPROXIMATE_FROM)


def needs_index(search: str, n_images: int, has_index: bool) -> bool:
    """Even with exact search a large collection needs one, or duplicates would take all pairs of images."""
    return is_approximate("auto" if search == "exact" else search, n_images, has_index)


def images_with_lists(manifest: Manifest, n_training: int) -> Flag:
    """The images whose neighbours are stored. The others' are searched for when they are needed.

    In a large collection with few training images, each list would hold a large part of those. The lists
    would outweigh the vectors, change with every new tag, and take as long to read as to find again.
    """
    is_large = manifest.query_index and not manifest.neighbour_index
    return "complete" if is_large and n_training <= FEW_TRAINING_IMAGES else "all"
