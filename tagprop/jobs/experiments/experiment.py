"""The paper's experiments on any collection: every variant at several K, as Parquet tables and a page."""

from typing import Any

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.evaluation.published import published_rows
from tagprop.export.tables import parquet_bytes
from tagprop.jobs.evaluate.stage import measure_queries
from tagprop.jobs.experiments.comparison import sweep
from tagprop.jobs.state import Run
from tagprop.model.variants import all_beside
from tagprop.query.stored import measures_of
from tagprop.store.catalog import Catalog
from tagprop.store.locations import Location
from tagprop.store.snapshot import Snapshot

FREQUENCY_GROUPS = 5

Rows = list[dict[str, Any]]


def experiment(run: Run) -> None:
    from tagprop.views.experiment import experiment_files  # Matplotlib is slow to load.

    settings, published = run.settings, run.snapshot
    variants, main_count = settings.experiment_variants or all_beside(settings.variant), settings.neighbours
    baseline = _by_tag(published)
    tables: dict[str, Rows] = {"measures": [], "words": [], "queries": [], "recall_by_frequency": []}
    for name, count, snapshot in sweep(
        run.cluster, published, variants, sorted({*settings.experiment_neighbours, main_count})
    ):
        key, words = {"variant": name, "neighbours": count}, _by_tag(snapshot)
        tables["measures"] += [key | row for row in _measure_rows(words, baseline)]
        tables["words"] += [key | row for row in _word_rows(published.catalog, words)]
        if count == main_count:
            tables["queries"].append(key | measure_queries(run.cluster, snapshot))
            tables["recall_by_frequency"] += [key | row for row in _frequency_rows(published.catalog, words)]
    tables["statistics"] = [_statistics(published.catalog)]
    tables["published"] = published_rows(settings.published_results)
    files = {
        f"{name}.parquet": parquet_bytes(pa.Table.from_pylist(rows)) for name, rows in tables.items() if rows
    }
    files |= experiment_files(tables, settings.variant, main_count, measures_of(published))
    for name, content in files.items():
        (Location(settings.experiment or "") / name).write(content)


def _by_tag(snapshot: Snapshot) -> dict[str, Array]:
    return {name: np.array(values) for name, values in snapshot.summary("evaluation")["words"].items()}


def _measure_rows(words: dict[str, Array], baseline: dict[str, Array]) -> Rows:
    """`lead` is over the published model, with its interval paired by word."""
    values, bounds = measures.summarise(words), measures.intervals(words)
    base, leads = measures.summarise(baseline), measures.intervals(words, baseline)
    return [
        {"measure": name, "value": float(value), "lead": float(value - base[name])}
        | dict(zip(("low", "high", "lead_low", "lead_high"), (*bounds[name], *leads[name]), strict=True))
        for name, value in values.items()
    ]


def _word_rows(catalog: Catalog, words: dict[str, Array]) -> Rows:
    frequency = catalog.labels.sum(axis=0)
    return [
        {"tag": catalog.vocabulary[word], "training_images": int(frequency[word])}
        | {name: values[index].item() for name, values in words.items() if name != "word"}
        for index, word in enumerate(words["word"])
    ]


def _frequency_rows(catalog: Catalog, words: dict[str, Array]) -> Rows:
    frequency = catalog.labels.sum(axis=0)[words["word"]]
    edges = np.unique(np.quantile(frequency, np.arange(1, FREQUENCY_GROUPS) / FREQUENCY_GROUPS))
    groups = np.searchsorted(edges, frequency)
    rows = []
    for group in np.unique(groups):
        members, recall = frequency[groups == group], words["recall"][groups == group]
        low, high = measures.mean_interval(recall)
        span = {"least_images": int(members.min()), "most_images": int(members.max()), "words": len(members)}
        rows.append(span | {"recall": float(recall.mean()), "low": low, "high": high})
    return rows


def _statistics(catalog: Catalog) -> dict[str, Any]:
    known = catalog.truth[catalog.training]
    by_image, by_tag = known.sum(axis=1), known.sum(axis=0)
    return {
        "words": len(by_tag),
        "images": len(by_image),
        "mean_words_an_image": float(by_image.mean()),
        "most_words_an_image": int(by_image.max()),
        "mean_images_a_word": float(by_tag.mean()),
        "most_images_a_word": int(by_tag.max()),
    }
