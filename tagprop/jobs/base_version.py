"""Choosing the earlier version that a stage builds on."""

from typing import Any

from tagprop.store.artifact import Artifact
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot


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
