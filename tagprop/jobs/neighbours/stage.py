"""The neighbours stage: each image's nearest training images, where the head needs them, and duplicates."""

from tagprop.jobs.context import Context
from tagprop.jobs.neighbours.candidates import find_candidates
from tagprop.jobs.neighbours.duplicates import store_duplicates
from tagprop.jobs.neighbours.measuring import select_and_measure
from tagprop.model.variants import VARIANTS
from tagprop.scoring.heads.registry import head_of
from tagprop.store.manifest import Manifest


def neighbours(context: Context, draft: Manifest) -> Manifest:
    cluster, settings, snapshot = context.cluster, context.settings, context.open(draft)
    if not draft.to_come:  # An early version is soon replaced.
        snapshot = store_duplicates(cluster, snapshot, context.previous)
    if not (head_of(settings.variant).needs_neighbours and snapshot.catalog.n_training):
        return snapshot.manifest
    snapshot, n_pairs = find_candidates(cluster, snapshot, settings.neighbours, context.previous)
    context.journal.record.searched_pairs += n_pairs
    selection = VARIANTS[settings.variant].selection
    return select_and_measure(cluster, snapshot, selection, settings.neighbours, context.previous).manifest
