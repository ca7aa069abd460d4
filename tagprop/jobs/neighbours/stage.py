"""The neighbours stage: scales, the order of the rows, and then the search, where the head needs one."""

from functools import partial

from tagprop.compiled import Array
from tagprop.jobs.context import Context
from tagprop.jobs.neighbours.compaction import compact
from tagprop.jobs.neighbours.search_index import file_segments, order_by_index
from tagprop.jobs.neighbours.searching import find_candidates, select_and_measure
from tagprop.jobs.planning.beginning import fits_on_untagged
from tagprop.model.variants import VARIANTS
from tagprop.neighbours.metric import mean_distance
from tagprop.scoring.heads.registry import head_of
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot

SCALE_SAMPLE = 750


def neighbours(context: Context, draft: Manifest) -> Manifest:
    cluster, settings = context.cluster, context.settings
    draft = _with_scales(context, draft)
    context.save_draft(draft)
    if not (head_of(settings.variant).needs_neighbours and context.open(draft).catalog.n_references):
        return compact(context, draft.changed(search_index=None))
    snapshot = context.open(compact(context, order_by_index(context, draft)))
    file_segments(cluster, snapshot, snapshot.manifest.segments)
    snapshot, n_pairs = find_candidates(cluster, snapshot, settings.neighbours, context.previous)
    context.journal.record.searched_pairs += n_pairs
    selection = VARIANTS[settings.variant].selection
    return select_and_measure(cluster, snapshot, selection, settings.neighbours, context.previous).manifest


def _with_scales(context: Context, draft: Manifest) -> Manifest:
    missing = [position for position, descriptor in enumerate(draft.descriptors) if descriptor.scale is None]
    if not missing:
        return draft
    snapshot = context.open(draft)
    catalog, descriptors = snapshot.catalog, list(draft.descriptors)
    with_untagged = fits_on_untagged(context.settings, catalog.n_references)
    rows = catalog.sample(~catalog.test if with_untagged else catalog.training, SCALE_SAMPLE)
    scales = context.cluster.map("neighbours-scales", partial(_scale, snapshot, catalog.ids[rows]), missing)
    for position, scale in zip(missing, scales, strict=True):
        descriptors[position] = descriptors[position].changed(scale=scale)
    return draft.changed(descriptors=descriptors, fit=draft.fit.with_sample(catalog.sha256s(rows)))


def _scale(snapshot: Snapshot, ids: Array, position: int) -> float:
    reader = snapshot.descriptors()
    return mean_distance(reader.metrics[position], reader.read(ids, position))
