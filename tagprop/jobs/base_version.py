"""Choosing what a stage keeps of an earlier version."""

from typing import Any

from tagprop.store.artifact import Artifact
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

MAX_UNMEASURED = 0.01  # Of the training images. A smaller change moves no measure beyond its interval.


def as_base(snapshot: Snapshot, earlier: Snapshot | None, *kinds: type[Artifact[Any]]) -> Snapshot | None:
    """An earlier version's results can be built on if they are whole, and today's would be the same.

    Where the collection has more than doubled, to list what has changed would cost more than it saves.
    """
    usable = (
        earlier
        and earlier.manifest.search_key() == snapshot.manifest.search_key()
        and all(map(earlier.manifest.is_current, kinds))
        and earlier.has_whole(Catalog, *kinds)
        and snapshot.catalog.n_images <= 2 * earlier.catalog.n_images
    )
    return earlier if usable else None


def examples_key(snapshot: Snapshot) -> str:
    """A fingerprint of the examples, for the names of the calibration and the measures.

    While a model is kept and few examples have changed, the model stands for them, so that both are kept too.
    """
    is_few = (
        snapshot.manifest.changed_since_training < MAX_UNMEASURED * snapshot[FittedModel].summary.n_images
    )
    return snapshot.manifest.model if is_few else snapshot.catalog.training_key
