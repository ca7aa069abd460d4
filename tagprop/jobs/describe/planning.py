"""Which descriptors a run makes."""

from tagprop.features.config_hashes import pixel_descriptors
from tagprop.jobs.context import Context
from tagprop.store.manifest import Descriptor, Manifest


def plan_descriptors(context: Context, draft: Manifest, ready_made: list[Descriptor]) -> list[Descriptor]:
    """All descriptors, with those of the encoders from the scan. An unchanged one keeps its scale."""
    planned = pixel_descriptors(context.settings, context.open(draft).codebooks())
    planned += [descriptor for descriptor in draft.descriptors if descriptor.encoder]
    scales = {(old.name, old.config_hash, old.distance): old.scale for old in draft.descriptors}
    return [
        new.changed(scale=scales.get((new.name, new.config_hash, new.distance)))
        for new in planned + ready_made
    ]
