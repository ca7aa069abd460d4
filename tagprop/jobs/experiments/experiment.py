"""The paper's experiments on any collection: every variant at several K, as Parquet tables and a page."""

from typing import Any

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.evaluation.published import published_rows
from tagprop.jobs.context import Context
from tagprop.jobs.experiments.comparison import sweep
from tagprop.jobs.experiments.queries import measure_queries
from tagprop.model.variants import paper_variants_and
from tagprop.query.status.summary import measures_of
from tagprop.store.artifact_folder import parquet_of
from tagprop.store.artifacts.evaluation import Evaluation
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot

FREQUENCY_GROUPS = 5

Rows = list[dict[str, Any]]


def experiment(context: Context, manifest: Manifest) -> Manifest:
    from tagprop.views.experiment import experiment_files  # Matplotlib is slow to load.

    settings, published = context.settings, context.open(manifest)
    variants = settings.experiment_variants or paper_variants_and(settings.variant)
    published_size = settings.neighbours
    baseline = _measures_by_tag(published)
    tables: dict[str, Rows] = {"measures": [], "words": [], "queries": [], "recall_by_frequency": []}
    for name, n_neighbours, snapshot in sweep(
        context.cluster, published, variants, sorted({*settings.experiment_neighbours, published_size})
    ):
        key, by_tag = {"variant": name, "neighbours": n_neighbours}, _measures_by_tag(snapshot)
        tables["measures"] += [key | row for row in _measure_rows(by_tag, baseline)]
        tables["words"] += [key | row for row in _tag_rows(published.catalog, by_tag)]
        if n_neighbours == published_size:
            tables["queries"].append(key | measure_queries(context.cluster, snapshot))
            tables["recall_by_frequency"] += [key | row for row in _frequency_rows(published.catalog, by_tag)]
    tables["statistics"] = [_statistics(published.catalog)]
    tables["published"] = published_rows(settings.published_results)
    files = {
        f"{name}.parquet": parquet_of(pa.Table.from_pylist(rows)) for name, rows in tables.items() if rows
    }
    files |= experiment_files(tables, settings.variant, published_size, measures_of(published))
    for name, data in files.items():
        (Location(settings.experiment or "") / name).write(data)
    return manifest


def _measures_by_tag(snapshot: Snapshot) -> dict[str, Array]:
    return {name: np.array(values) for name, values in snapshot[Evaluation].summary.by_tag.items()}


def _measure_rows(by_tag: dict[str, Array], baseline: dict[str, Array]) -> Rows:
    """`lead` is over the published model, with its interval paired by tag."""
    values, bounds = measures.summarise(by_tag), measures.intervals(by_tag)
    base, leads = measures.summarise(baseline), measures.intervals(by_tag, baseline)
    return [
        {"measure": name, "value": float(value), "lead": float(value - base[name])}
        | dict(zip(("low", "high", "lead_low", "lead_high"), (*bounds[name], *leads[name]), strict=True))
        for name, value in values.items()
    ]


def _tag_rows(catalog: Catalog, by_tag: dict[str, Array]) -> Rows:
    frequency = catalog.training_counts
    return [
        {"tag": catalog.vocabulary[tag_id], "training_images": int(frequency[tag_id])}
        | {name: values[position].item() for name, values in by_tag.items() if name != "word"}
        for position, tag_id in enumerate(by_tag["word"])
    ]


def _frequency_rows(catalog: Catalog, by_tag: dict[str, Array]) -> Rows:
    frequency = catalog.training_counts[by_tag["word"]]
    edges = np.unique(np.quantile(frequency, np.arange(1, FREQUENCY_GROUPS) / FREQUENCY_GROUPS))
    groups = np.searchsorted(edges, frequency)
    rows = []
    for group in np.unique(groups):
        members, recall = frequency[groups == group], by_tag["recall"][groups == group]
        low, high = measures.mean_interval(recall)
        span = {"least_images": int(members.min()), "most_images": int(members.max()), "words": len(members)}
        rows.append(span | {"recall": float(recall.mean()), "low": low, "high": high})
    return rows


def _statistics(catalog: Catalog) -> dict[str, Any]:
    by_tag, n_images = catalog.training_counts, catalog.n_training
    counted = "SELECT count(*) AS n_tags FROM labels WHERE example AND truth GROUP BY id"
    return {
        "words": len(by_tag),
        "images": n_images,
        "mean_words_an_image": float(by_tag.sum() / n_images),
        "most_words_an_image": catalog.tables.sql(f"SELECT max(n_tags) FROM ({counted})")[0][0].as_py() or 0,
        "mean_images_a_word": float(by_tag.mean()),
        "most_images_a_word": int(by_tag.max()),
    }
