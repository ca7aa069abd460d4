"""What a run came to, in plain words: how many photos got keywords, and about how many of those are right."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tagprop.query.proposals.table import default_tables
from tagprop.query.status.advice import Step, next_step
from tagprop.query.status.summary import count_files
from tagprop.query.teaching.checks import checked_precision
from tagprop.scoring.calibration.probabilities import LIKELY, MIN_CHECKS
from tagprop.scoring.scorer import Scorer

_COLUMNS = ["path", "tag", "probability", "source"]


@dataclass
class Counts:
    n_photos: int = 0  # The files with a likely or an accepted tag.
    n_accepted: int = 0
    n_proposed: int = 0
    expected_right: float = 0  # The sum of the proposed tags' probabilities.
    by_tag: dict[str, tuple[int, float]] = field(default_factory=dict)  # The last two numbers, for each tag.


class Outcome(NamedTuple):
    how_many: str
    how_right: str  # Empty where nothing is proposed.
    step: Step
    by_tag: Mapping[str, tuple[int, float]]


def outcome_of(scorer: Scorer) -> Outcome:
    """It comes from the stored table of proposals, so no image is scored again."""
    counts, checks = count_keywords(_tables(scorer)), checked_precision(scorer)
    [checked] = [row for row in checks["thresholds"] if row["min_precision"] == LIKELY]
    how_right = (
        _how_right(scorer, counts, checked["checks"], checked["precision"]) if counts.n_proposed else ""
    )
    step = next_step(scorer, checks["answered"], bool(counts.n_proposed))
    return Outcome(_how_many(scorer, counts), how_right, step, counts.by_tag)


def outcome_in_words(scorer: Scorer) -> list[str]:
    """The lines that end a run."""
    outcome, n_tagged = outcome_of(scorer), scorer.catalog.n_training
    learnt = [f"Photos that have your own tags, and were learnt from: {n_tagged:,}."] if n_tagged else []
    found = f"{outcome.how_many} {outcome.how_right}".strip()
    return [*learnt, found, f"What would help most: {outcome.step.advice}"]


def count_keywords(tables: Iterable[pa.Table | pa.RecordBatch]) -> Counts:
    """Count the likely tags. One path's rows lie together, but may continue in the next table."""
    counts, last_path = Counts(), None
    for table in tables:
        likely = table.filter(pc.greater_equal(table["probability"], LIKELY))
        if not len(likely):
            continue
        paths, proposed = likely["path"], likely.filter(pc.equal(likely["source"], "proposed"))
        counts.n_photos += pc.count_distinct(paths).as_py() - (paths[0].as_py() == last_path)
        counts.n_accepted += len(likely) - len(proposed)
        counts.n_proposed += len(proposed)
        counts.expected_right += pc.sum(proposed["probability"], min_count=0).as_py()
        sums = (
            pa.table(proposed)
            .group_by("tag", use_threads=False)
            .aggregate([([], "count_all"), ("probability", "sum")])
        )
        for tag, n_proposed, expected_right in zip(*sums.to_pydict().values(), strict=True):
            n_before, expected_before = counts.by_tag.get(tag, (0, 0))
            counts.by_tag[tag] = n_before + n_proposed, expected_before + expected_right
        last_path = paths[-1].as_py()
    return counts


def _tables(scorer: Scorer) -> Iterator[pa.Table | pa.RecordBatch]:
    """The current table also knows the taught tags. Without it, the run's own table is read."""
    current = scorer.head.snapshot.store.current_proposals
    if current.exists():
        with current.open() as file:
            yield from pq.ParquetFile(file).iter_batches(columns=_COLUMNS)
    else:
        yield from default_tables(Scorer.of_run(scorer.head))


def _how_many(scorer: Scorer, counts: Counts) -> str:
    n_files, n_keywords = count_files(scorer.catalog), counts.n_proposed + counts.n_accepted
    text = f"{counts.n_photos:,} of {n_files:,} photos got keywords"
    text += f", {n_keywords:,} in all." if n_keywords else "."
    if counts.n_accepted:
        text += f" You have accepted {counts.n_accepted:,} of those."
    return text


def _how_right(scorer: Scorer, counts: Counts, n_checks: int, checked: float) -> str:
    if n_checks >= MIN_CHECKS:  # Fewer checks are less certain than the probabilities.
        precision, source = checked, f"by {n_checks:,} of your checks"
    else:
        precision = counts.expected_right / counts.n_proposed
        if n_checks:
            source = "by an estimate that too few checks have confirmed yet"
        elif scorer.basis() == "guess":
            source = "by an unchecked guess"
        else:
            source = "by an unchecked estimate from your tags"
    amount = f"About {10 * precision:.0f}"
    amount = "More than 9" if precision > 0.95 else "Fewer than 1" if precision < 0.05 else amount
    return f"{amount} in 10 {'of the others ' * bool(counts.n_accepted)}are right, {source}."
