"""Whether a tagged image has all of its tags."""

from tagprop.store.snapshot import Snapshot

FEW_TAGS_AN_IMAGE = 1.5


def declared(snapshot: Snapshot) -> str:
    """The setting `completeness`."""
    return snapshot.manifest.settings["completeness"]


def is_partial(snapshot: Snapshot) -> bool:
    """Where the owner has not said, about one tag an image is taken for a sign that others are missing."""
    catalog = snapshot.catalog
    if declared(snapshot) != "auto":
        return declared(snapshot) == "partial"
    return bool(catalog.training_counts.sum() < FEW_TAGS_AN_IMAGE * catalog.n_training)
