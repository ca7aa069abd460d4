"""What a version holds and how well it measures, as plain data."""

from collections.abc import Iterator
from copy import deepcopy
from datetime import datetime
from typing import Any

from tagprop.errors import InputError
from tagprop.evaluation.events import MIN_EVENTS
from tagprop.query.answers import Answers
from tagprop.query.status.advice import baselines_of
from tagprop.query.status.health import current_failure
from tagprop.query.teaching.checks import checked_precision
from tagprop.scoring.calibration.events import has_events
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.facts.mix import PIXELS
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store import history
from tagprop.store.artifact import Artifact
from tagprop.store.artifacts.evaluation import Evaluation, Reliability, SearchLoss, TextSearchLoss
from tagprop.store.artifacts.events import Events, EventVotes
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot

_RUNS_SHOWN = 20
_OF_EACH_TAG = ("tag", "examples", "trust", "map", "name_trust", "events", "event_map", "follows")
MIN_MEASURED = 5
# A large collection's events are left out among a sample, where a tag needs this many examples to be learnt.
_MIN_SAMPLED_EXAMPLES = 20
_GOOD, _FAIR = 0.7, 0.4  # Average precisions.


def scorer_of(answers: Answers) -> Scorer:
    """Give the current scorer, or the run's where the log of decisions cannot be read."""
    try:
        return answers.now()
    except (InputError, OSError):
        return Scorer.of_run(open_head(answers.snapshot))


def status_of(answers: Answers) -> dict[str, Any]:
    snapshot, catalog, to_come = answers.snapshot, answers.catalog, answers.snapshot.manifest.to_come
    scorer = scorer_of(answers)
    runs = [record.model_dump() for record in history.past_runs(snapshot.store, _RUNS_SHOWN)]
    tags = [*tag_figures(snapshot), *_new_tag_figures(scorer, answers.texts.can_be_read)]
    finished = [run for run in runs if run["version"]]
    return {
        "version": snapshot.manifest.version,
        "versions": snapshot.store.versions(),
        "images": count_files(catalog),
        "tagged": count_files(catalog, "id IN (SELECT id FROM images WHERE complete)"),
        "training": catalog.n_training,
        "test": catalog.totals.n_test,
        "words": len(tags),
        "to_come": to_come and to_come.model_dump() | {"statement": still_to_come(snapshot.manifest)},
        "encoders": _encoders(snapshot.manifest),
        "skipped": catalog.skipped(),
        "measures": measures_of(snapshot),
        "baselines": baselines_of(snapshot),
        "probabilities": {"basis": scorer.basis(), "statement": scorer.statement()},
        "checks": checked_precision(scorer),
        "tags": [{name: row.get(name) for name in _OF_EACH_TAG} for row in tags],
        "reliability": reliability_of(snapshot),
        "search_loss": search_loss_of(snapshot),
        "text_search_loss": search_loss_of(snapshot, TextSearchLoss),
        "settings": snapshot.manifest.settings,
        "last_run": (finished or runs)[-1] if runs else None,
        "runs": runs,
        "failure": current_failure(snapshot.store),
    }


def count_files(catalog: Catalog, condition: str = "id >= 0") -> int:
    """Count the files that meet a condition in SQL: by default, all but the skipped."""
    return catalog.tables.sql(f"SELECT count(*) FROM files WHERE {condition}")[0][0].as_py()


def still_to_come(manifest: Manifest) -> str:
    if not manifest.to_come:
        return ""
    expected = datetime.fromisoformat(manifest.to_come.expected).astimezone()
    return (
        f"This is an early version: {manifest.to_come.images:,} more images are still to come, at about "
        f"{expected:%H:%M %Z on %Y-%m-%d}. If the run was stopped, the next one goes on from there."
    )


def _encoders(manifest: Manifest) -> list[dict[str, Any]]:
    models = {
        descriptor.config_hash: descriptor.encoder
        for descriptor in manifest.descriptors
        if descriptor.encoder
    }
    return [
        {
            "model": source.model,
            "revision": source.revision,
            "runtimes": manifest.provenance[config_hash].runtimes,
        }
        for config_hash, source in models.items()
    ]


def measures_of(snapshot: Snapshot) -> dict[str, Any]:
    summary = snapshot[Evaluation].summary
    lower_bound = summary.measured_on == "folds" and is_partial(snapshot)
    return (
        summary.measures | summary.model_dump(exclude={"measures", "by_tag"}) | {"lower_bound": lower_bound}
    )


def reliability_of(snapshot: Snapshot) -> dict[str, Any]:
    if Reliability not in snapshot:
        return {"images": 0, "curve": [], "thresholds": []}
    return deepcopy(snapshot[Reliability].summary)


def search_loss_of(snapshot: Snapshot, kind: type[Artifact[Any]] = SearchLoss) -> dict[str, Any] | None:
    return deepcopy(snapshot[kind].summary) if kind in snapshot else None


def tag_figures(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each tag's examples and measures, and how far to trust it, with the most used tag first."""
    columns, catalog = snapshot[Evaluation].summary.by_tag, snapshot.catalog
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    measured, n_examples = {row["word"]: row for row in rows}, catalog.example_counts.tolist()
    head = open_head(snapshot)
    name_trust, by_events = dict(enumerate(head.learnt().name_trust)), _event_figures(snapshot)
    figures = [
        {
            "tag": tag,
            "examples": n_examples[tag_id],
            "name_trust": name_trust.get(tag_id),
            "follows": _follows(head, tag_id),
            **by_events.get(tag_id, {}),
            **measured.get(tag_id, {}),
        }
        for tag_id, tag in enumerate(catalog.vocabulary)
    ]
    lacks_tags, has_test_split = is_partial(snapshot), snapshot[Evaluation].summary.measured_on == "test"
    for row in figures:
        row["trust"] = _trust(row, lacks_tags, has_test_split)
    return sorted(figures, key=lambda row: -row["examples"])


def _follows(head: Head, tag_id: int) -> dict[str, float]:
    if tag_id in head.person_ids:
        return {"faces": 1.0}
    return head.fact_mix.follows(tag_id) if head.fact_mix else {PIXELS: 1.0}


def _new_tag_figures(scorer: Scorer, reads_names: bool) -> Iterator[dict[str, Any]]:
    """The tags that the owner has made since the run, which has measured none of them."""
    for tag_id in sorted(set(range(scorer.n_modelled, len(scorer.tags))) - scorer.retired_ids):
        labels = scorer.decisions.of_tag(tag_id)
        n_examples = int((labels["is_accepted"] & labels["is_seen"]).sum())
        trust = "unmeasured" if n_examples else "name only" if reads_names else "no example"
        yield {"tag": scorer.tags[tag_id], "examples": n_examples, "trust": trust, "follows": {}}


def _event_figures(snapshot: Snapshot) -> dict[int, dict[str, Any]]:
    """By tag id: the events that have examples, and the average precision with whole events left out."""
    if not has_events(snapshot):
        return {}
    figures: list[dict[str, Any]] = [{"events": count} for count in snapshot[Events].summary.by_tag]
    if EventVotes in snapshot:
        held_out = snapshot[EventVotes].summary
        is_sample = 2 * held_out.n_images < snapshot.catalog.n_training
        for tag_id, n_present in enumerate(held_out.present):
            if n_present >= (_MIN_SAMPLED_EXAMPLES if is_sample else MIN_MEASURED):
                figures[tag_id]["event_map"] = held_out.average_precision[tag_id]
    return dict(enumerate(figures))


def _trust(figures: dict[str, Any], lacks_tags: bool, has_test_split: bool) -> str:
    if "event_map" not in figures and figures.get("present", 0) < MIN_MEASURED:
        return "unmeasured" if figures["examples"] else "name only" if figures["name_trust"] else "no example"
    if 0 < figures.get("events", 0) < MIN_EVENTS:
        return "few events"
    precision = figures["event_map"] if "event_map" in figures else figures["map"]
    if precision >= _FAIR:
        return "good" if precision >= _GOOD else "fair"
    # Only training images are taken to lack true tags, which then count as mistakes.
    lower_bound = lacks_tags and ("event_map" in figures or not has_test_split)
    return "unmeasured" if lower_bound else "poor"
