"""The train stage: blocks of neighbourhoods on the workers, and the optimiser on the driver."""

from dataclasses import replace
from functools import partial
from itertools import count as counter

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.heads.ridge import add_regression
from tagprop.heads.training_blocks import refit_sigmoids, training_blocks
from tagprop.jobs.state import Run
from tagprop.model import training
from tagprop.model.blocks import Block
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model
from tagprop.model.variants import Variant, variant_named
from tagprop.store.arrays import write_whole
from tagprop.store.catalog import Catalog
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

# The metric has a few parameters, which more images than this do not move. The sigmoids take every image.
METRIC_SAMPLE = 25_000
_USUAL_STEPS = 40


def train(run: Run) -> None:
    variant = variant_named(run.settings.variant)
    count = min(run.settings.neighbours, run.snapshot.summary("neighbours")["count"])
    last = (
        run.previous if run.previous and _is_same_kind(run.previous, run.snapshot, variant, count) else None
    )
    if last and run.settings.retrain_after and _still_serves(last, run.snapshot.catalog):
        changed = last.manifest.changed_since_training + _changed_images(last.catalog, run.snapshot.catalog)
        if changed < run.settings.retrain_after * last.summary("model")["images"]:
            run.draft.model, run.draft.changed_since_training = last.manifest.model, changed
            run.note(f"The model is kept: {changed:,} training images have changed since it was trained.")
            return
    trained, run.record.trained = fit_model(run.cluster, run.snapshot, variant, count, last)
    run.draft = trained.manifest
    if not trained.model().converged:
        run.warn("Training stopped at its limit of steps before it converged.")


def _is_same_kind(earlier: Snapshot, snapshot: Snapshot, variant: Variant, count: int) -> bool:
    if earlier.manifest.space() != snapshot.manifest.space() or not earlier.is_whole("model", "catalog"):
        return False
    return earlier.model().variant == variant and earlier.summary("model")["count"] == count


def _still_serves(last: Snapshot, catalog: Catalog) -> bool:
    """A model needs its words and landmarks, and must not be measured on its own training images."""
    if (
        last.model().variant.kernel
        and not np.isin(last.array("model", "landmarks").whole(), catalog.ids).all()
    ):
        return False
    trained_on = last.array("model", "trained_on").whole()
    marks = catalog.hash_prefixes[catalog.test]
    return last.catalog.vocabulary == catalog.vocabulary and not np.isin(marks, trained_on).any()


def _changed_images(before: Catalog, after: Catalog) -> int:
    both = np.intersect1d(before.reference_ids, after.reference_ids)
    retagged = np.count_nonzero((before.labels[both] != after.labels[both]).sum(axis=1))
    return int(len(before.reference_ids) + len(after.reference_ids) - 2 * len(both) + retagged)


def fit_model(
    cluster: Cluster, snapshot: Snapshot, variant: Variant, count: int, last: Snapshot | None = None
) -> tuple[Snapshot, bool]:
    """The snapshot with a model on its first `count` neighbours, and whether that had to be trained."""
    catalog = snapshot.catalog
    piece = snapshot.store.piece_for(
        "model", snapshot.manifest.search_key(), catalog.training_key, variant.name, count
    )
    if piece.is_whole():
        return snapshot.changed(model=piece.name), False
    model = training.untrained(variant, len(catalog.vocabulary), count, len(snapshot.manifest.descriptors))
    if last is not None:
        model = _resumed(model, catalog.vocabulary, last)
    steps = counter(1)

    def on_step(likelihood: float) -> None:
        step = next(steps)
        cluster.observer.progress("train", step, max(_USUAL_STEPS, step + 5))

    rows = catalog.sample(catalog.training, METRIC_SAMPLE)
    if variant.weighting != "transfer":
        blocks = training_blocks(cluster, "train", snapshot, partial(_load_block, snapshot, count), rows)
        model = training.train(blocks, model, Costs.of(catalog.truth[rows]), on_step)
        cluster.observer.progress("train", len(model.curve), len(model.curve))
        del blocks
    part, unsealed = piece.part(0), snapshot.changed(model=piece.name)
    if variant.kernel:
        add_regression(cluster, unsealed, model, part, last)
    if variant.kernel or (variant.sigmoids and len(rows) < len(catalog.reference_ids)):
        model = refit_sigmoids(cluster, unsealed, model, count)
    stored = model.to_json()
    write_whole(part, "trained_on", catalog.hash_prefixes[catalog.training])
    part.finish()
    piece.seal(
        1,
        {
            "model": stored,
            "digest": fingerprint(stored, count, part.checksums),
            "count": count,
            "images": len(catalog.reference_ids),
        },
    )
    return snapshot.changed(model=piece.name), True


def _resumed(fresh: Model, vocabulary: list[str], last: Snapshot) -> Model:
    old = last.model()
    if fresh.variant.sigmoids:
        _, words, old_tag_ids = np.intersect1d(vocabulary, last.catalog.vocabulary, return_indices=True)
        fresh.alpha[words], fresh.beta[words] = old.alpha[old_tag_ids], old.beta[old_tag_ids]
    return replace(fresh, theta=old.theta)


def _load_block(snapshot: Snapshot, count: int, rows: Array) -> Block:
    return snapshot.training_block(rows, snapshot.neighbourhoods(rows, count))
