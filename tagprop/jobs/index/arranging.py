"""Arranging the stored vectors, once every image is described and before the catalog is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tagprop.catalog.engine import Engine
from tagprop.catalog.labelling import count_images
from tagprop.compiled import Ids
from tagprop.jobs.context import Context
from tagprop.jobs.index.building import file_segments, with_index
from tagprop.jobs.index.compaction import compact
from tagprop.jobs.index.ordering import order_new_images
from tagprop.jobs.index.samples import sample
from tagprop.jobs.planning.beginning import fits_on_untagged
from tagprop.neighbours.metric import mean_distance
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot

SCALE_SAMPLE = 750


@contextmanager
def arranged(context: Context, engine: Engine, draft: Manifest) -> Iterator[Manifest]:
    """Give the draft with its scales, its index and its final segments.

    The engine has `images`, `ids` and `segments`, where new images may get other ids. Their vectors under
    provisional ids are removed once the caller has succeeded, as a second try of the stage would need them.
    """
    draft = with_index(context, engine, _with_scales(context, engine, draft))
    context.save_draft(draft)
    provisional = set[str]()
    if draft.search_index:
        ordered = order_new_images(context, engine, draft)
        context.save_draft(ordered)
        provisional, draft = set(draft.artifacts()) - set(ordered.artifacts()), ordered
    draft = compact(context, engine, draft)
    file_segments(context.cluster, context.open(draft), draft.segments)
    yield draft
    for name in provisional:
        context.store.artifact(name).remove()


def _with_scales(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    missing = [position for position, descriptor in enumerate(draft.descriptors) if descriptor.scale is None]
    if not missing:
        return draft
    with_untagged = fits_on_untagged(context.settings, count_images(engine, "complete AND NOT test"))
    sampled = sample(engine, "NOT test" if with_untagged else "training", SCALE_SAMPLE)
    measure = partial(_scale, context.open(draft), sampled["id"].to_numpy())
    descriptors = list(draft.descriptors)
    for position, scale in zip(
        missing, context.cluster.map("describe-scales", measure, missing), strict=True
    ):
        descriptors[position] = descriptors[position].changed(scale=scale)
    return draft.changed(descriptors=descriptors, fit=draft.fit.with_sample(sampled["content"].to_pylist()))


def _scale(snapshot: Snapshot, ids: Ids, position: int) -> float:
    reader = snapshot.descriptors()
    return mean_distance(reader.metrics[position], reader.read(ids, position))
