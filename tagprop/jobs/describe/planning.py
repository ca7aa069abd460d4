"""Which descriptors a run makes."""

import math

from tagprop.features.config_hashes import pixel_descriptors
from tagprop.jobs.context import Context
from tagprop.jobs.describe.unfinished import Lacking
from tagprop.store.manifest import CROPS, FACES, REGIONS, Descriptor, Manifest

# What each kind of item is called, a core's seconds and the bytes for an image, and the flag to do without.
_COSTS = {
    REGIONS: ("regions", 0.1, 4000, "--detail low"),
    CROPS: ("small details", 0.35, 8000, "--detail normal"),
    FACES: ("faces", 0.25, 3000, "--faces none"),
}


def plan_descriptors(context: Context, draft: Manifest, ready_made: list[Descriptor]) -> list[Descriptor]:
    """All descriptors, with those of the encoders from the scan. An unchanged one keeps its scale."""
    planned = pixel_descriptors(context.settings, context.open(draft).codebooks())
    planned += [descriptor for descriptor in draft.descriptors if descriptor.encoder]
    scales = {(old.name, old.config_hash, old.distance): old.scale for old in draft.descriptors}
    return [
        new.changed(scale=scales.get((new.name, new.config_hash, new.distance)))
        for new in planned + ready_made
    ]


def announce_new_items(context: Context, draft: Manifest, lacking: Lacking) -> None:
    """Say what it will cost, before the images that the store has are read again for a new kind of item."""
    published = context.previous.manifest.segments if context.previous else []
    for kind in (kind for kind in draft.items if kind.name in _COSTS):
        n_images = sum(
            len(draft.segments[position].chunking.rows_of(number))
            for (position, number), config_hashes in lacking.items()
            if kind.config_hash in config_hashes and draft.segments[position] in published
        )
        if n_images:
            words, seconds, n_bytes, without = _COSTS[kind.name]
            minutes = math.ceil(n_images * seconds / 60 / context.cluster.threads)
            context.journal.note(
                f"Images that are read once more, to find their {words}: {n_images:,}. That takes roughly "
                f"{minutes:,} min and {math.ceil(n_images * n_bytes / 1e6):,} MB. The store answers "
                f"meanwhile, and a run that is stopped loses nothing. `{without}` does without."
            )
