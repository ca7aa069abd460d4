"""A run's report: one HTML file that needs nothing else."""

import base64
from typing import Any

from scipy.special import expit, softmax

from tagprop.compiled import Array
from tagprop.evaluation.measures import TAGS_PER_IMAGE, best_tags
from tagprop.heads.held_out import HeldOut
from tagprop.model.parameters import Model
from tagprop.query.stored import measures_of
from tagprop.store.catalog import Catalog
from tagprop.store.history import RunRecord
from tagprop.store.snapshot import Snapshot
from tagprop.views.pages import fill

EXAMPLES = 12
MOST_SKIPPED_SHOWN = 1000


def example_rows(catalog: Catalog) -> Array:
    """Chosen by hash, so not for how well they did."""
    return catalog.sample(catalog.evaluated, EXAMPLES)


def render(snapshot: Snapshot, record: RunRecord) -> str:
    catalog, model = snapshot.catalog, snapshot.model()
    names = [descriptor.name for descriptor in snapshot.manifest.descriptors]
    return fill(
        "report.html",
        record=record,
        manifest=snapshot.manifest,
        catalog=catalog,
        model=model,
        neighbours=snapshot.summary("model")["count"],
        measures=measures_of(snapshot),
        reliability=snapshot.summary("reliability"),
        loss=snapshot.manifest.search_loss and snapshot.summary("search_loss"),
        tags=tag_rows(snapshot),
        weights=_descriptor_weights(model, names),
        rank_weights=softmax(model.theta).tolist() if model.variant.weighting == "rank" else [],
        examples=_examples(snapshot),
        skipped=catalog.skipped(),
        most_skipped=MOST_SKIPPED_SHOWN,
    )


def tag_rows(snapshot: Snapshot) -> list[dict[str, Any]]:
    columns = snapshot.summary("evaluation")["words"]
    measured = {row[0]: dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)}
    trained = snapshot.catalog.labels.sum(axis=0)
    rows = [
        {"tag": tag, "trained": int(trained[word]), **measured.get(word, {})}
        for word, tag in enumerate(snapshot.catalog.vocabulary)
    ]
    return sorted(rows, key=lambda row: -row["trained"])


def _descriptor_weights(model: Model, names: list[str]) -> dict[str, float]:
    return dict(zip(names, model.theta.tolist(), strict=True)) if model.variant.weighting == "metric" else {}


def _examples(snapshot: Snapshot) -> list[dict[str, Any]]:
    catalog, thumbnails = snapshot.catalog, snapshot.thumbnails()
    rows = example_rows(catalog)
    logits = HeldOut(snapshot).of_rows(rows)
    examples = []
    for row, own, words in zip(rows, logits, best_tags(logits, TAGS_PER_IMAGE), strict=True):
        true = catalog.truth[[row]].indices
        examples.append(
            {
                "path": catalog.row_paths[row].as_py(),
                "picture": base64.b64encode(thumbnails.get(catalog.sha256s([row])[0], b"")).decode(),
                "true": [catalog.vocabulary[word] for word in true],
                "proposed": [(catalog.vocabulary[word], expit(own[word]), word in true) for word in words],
            }
        )
    return examples
