"""A run's report: one HTML file that needs nothing else."""

import base64
from typing import Any

from tagprop.compiled import Ids
from tagprop.evaluation.measures import TAGS_PER_IMAGE, best_tags
from tagprop.query.status.advice import baselines_of
from tagprop.query.status.summary import (
    measures_of,
    reliability_of,
    search_loss_of,
    still_to_come,
    tag_figures,
)
from tagprop.query.teaching.checks import checked_precision
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.evaluation import TextSearchLoss, Thumbnails
from tagprop.store.artifacts.votes import HeldOutVotes, Votes
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.history import RunRecord
from tagprop.store.snapshot import Snapshot
from tagprop.views.pages import fill

EXAMPLES = 12
MAX_SKIPPED_SHOWN = 1000


def example_ids(catalog: Catalog) -> Ids:
    """Choose the images that the report shows. They go by their hashes, and not by how well they did."""
    return catalog.sample(catalog.evaluated if catalog.is_measurable else "NOT training", EXAMPLES)


def overview_of(snapshot: Snapshot) -> dict[str, Any]:
    """The templates' values that the report and the web page's overview both show."""
    return {
        "manifest": snapshot.manifest,
        "catalog": snapshot.catalog,
        "measures": measures_of(snapshot),
        "baseline_figures": baselines_of(snapshot),
        "loss": search_loss_of(snapshot),
        "text_loss": search_loss_of(snapshot, TextSearchLoss),
        "skipped": snapshot.catalog.skipped(),
        "max_skipped": MAX_SKIPPED_SHOWN,
    }


def render(snapshot: Snapshot, record: RunRecord) -> str:
    head = open_head(snapshot)
    scorer = Scorer.of_run(head)
    return fill(
        "report.html",
        **overview_of(snapshot),
        record=record,
        to_come=still_to_come(snapshot.manifest),
        head=head,
        learnt=head.learnt(),
        statement=scorer.statement(),
        checks=checked_precision(scorer),
        reliability=reliability_of(snapshot),
        tags=tag_figures(snapshot),
        examples=_examples(scorer),
    )


def _examples(scorer: Scorer) -> list[dict[str, Any]]:
    catalog, snapshot = scorer.catalog, scorer.head.snapshot
    thumbnails = snapshot[Thumbnails].by_sha256() if Thumbnails in snapshot else {}
    ids, vocabulary, examples = example_ids(catalog), catalog.vocabulary, []
    if not len(ids):
        return []
    votes = (snapshot[HeldOutVotes] if HeldOutVotes in snapshot else snapshot[Votes]).of_images(ids)
    batch = scorer.batch_at(ids)
    probabilities = scorer.calibration.of_untagged(votes, batch.neighbour_distance, batch.in_new_event)
    for position, best in enumerate(best_tags(probabilities, TAGS_PER_IMAGE)):
        true, image = batch.in_catalog.truth[[position]].indices, ids[[position]]
        examples.append(
            {
                "path": catalog.first_paths(image)[0],
                "picture": base64.b64encode(thumbnails.get(catalog.sha256s(image)[0], b"")).decode(),
                "true": [vocabulary[tag_id] for tag_id in true],
                "proposed": [(vocabulary[tag], probabilities[position, tag], tag in true) for tag in best],
            }
        )
    return examples
