"""Finding rows that an earlier release stored as zeros, so that their images are described again."""

from functools import partial
from itertools import chain

from tagprop.jobs.context import Context
from tagprop.store.manifest import Descriptor, Fit, Manifest
from tagprop.store.segments import blank_ids, segment_rows, segment_vectors, unchecked_descriptors


def find_blank_rows(context: Context, draft: Manifest) -> Manifest:
    """Each recipe is looked through once. A scale that was taken from a blank row is forgotten."""
    for descriptor in unchecked_descriptors(draft):
        blank = _blank_rows(context, draft, descriptor)
        draft = draft.changed(blank_ids=draft.blank_ids | {descriptor.recipe: sorted(blank)})
        if blank:
            context.journal.warn(
                f"Images that were stored without their descriptors from {descriptor.name}, for lack of "
                f"memory, are described again: {len(blank):,}."
            )
        if not set(draft.fit.sampled).isdisjoint(map(Fit.prefix, blank.values())):
            descriptors = [
                other.changed(scale=None) if other.recipe == descriptor.recipe else other
                for other in draft.descriptors
            ]
            draft = draft.changed(descriptors=descriptors)
    return draft


def _blank_rows(context: Context, draft: Manifest, descriptor: Descriptor) -> dict[int, str]:
    """The hash of each blank row that is no hole, by id."""
    store = context.store
    blank: dict[int, str] = {}
    for segment in draft.segments:
        vectors = segment_vectors(store, segment, descriptor.recipe)
        look = partial(blank_ids, store, segment, descriptor)
        found = context.cluster.map("describe-check", look, sorted(vectors.finished_parts()))
        if ids := set(chain(*found)) - {hole.id for hole in vectors.holes()}:
            blank |= {
                row_id: sha256 for row_id, sha256 in segment_rows(store, segment).rows() if row_id in ids
            }
    return blank
