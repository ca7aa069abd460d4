"""The report and the experiment's page, in a real browser."""

from itertools import combinations

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score

from helpers import scores

MARKUP = '<img src=x onerror="alert(1)"> & 海'


def open_offline(page, path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_report_has_every_part_and_its_table_sorts(finished, page):
    open_offline(page, finished.store / "report.html")
    assert f"{100 * finished.stored.measures()['map']:.1f}" in page.inner_text("#measures")
    assert page.locator("#examples img").count() == 12 and page.locator("#weights tr").count() == 15
    assert (
        "Training converged" in page.inner_text("#training")
        and page.locator("#training polyline").count() == 1
    )
    assert "broken.jpg" in page.inner_text("#skipped") and page.locator("#stages tr").count() == 8
    page.click("#tags th:has-text('Tag') button")
    assert page.locator("#tags td:first-child").all_inner_texts() == sorted(finished.stored.vocabulary)
    for descending in (True, False):
        page.click("#tags th:has-text('Examples') button")
        counts = list(map(int, page.locator("#tags td:nth-child(3)").all_inner_texts()))
        assert counts == sorted(counts, reverse=descending)


def test_markup_in_tags_and_names_stays_text(collection, page):
    collection.rows = {name: ([*tags, MARKUP], split) for name, (tags, split) in collection.rows.items()}
    (collection.images / f"{MARKUP}.jpg").touch()
    collection.run(variant="rk")
    open_offline(page, collection.store / "report.html")
    assert all(MARKUP in page.inner_text(part) for part in ("#tags", "#examples", "#skipped"))


@pytest.mark.slow
def test_an_experiment_sweeps_variants_and_k(collection, tmp_path, page):
    out = tmp_path / "experiment"
    collection.run(experiment=out, experiment_neighbours=[3, 40], published_results="corel5k")
    rows = pq.read_table(out / "measures.parquet").to_pylist()
    assert len(rows) == 7 * 3 * 6 and all(row["low"] <= row["value"] <= row["high"] for row in rows)
    [statistics] = pq.read_table(out / "statistics.parquet").to_pylist()
    assert statistics["images"] == 42
    open_offline(page, out / "index.html")
    assert "32.7" in page.inner_text("#measures") and page.locator("img").count() == 2

    collection.run(variant="ml", neighbours=3, store=tmp_path / "alone")
    found, test = scores(tmp_path / "alone"), collection.names("test")
    tags = sorted(
        {tag for name in test for tag in collection.rows[name][0]} & set(collection.stored.vocabulary)
    )
    truth = np.array([[tag in collection.rows[name][0] for tag in tags] for name in test])
    matrix = np.array([[found[name, tag] for tag in tags] for name in test])
    [swept] = [
        row["value"]
        for row in rows
        if (row["variant"], row["neighbours"], row["measure"]) == ("ml", 3, "map")
    ]
    assert swept == pytest.approx(average_precision_score(truth, matrix))

    # Queries, by brute force, for the published model.
    found, usable = (
        scores(collection.store),
        [tag for tag, column in zip(tags, truth.T, strict=True) if column.sum() > 1],
    )
    precisions = []
    for query in {
        tag_set
        for name in test
        for size in range(1, 5)
        for tag_set in combinations(sorted(set(collection.rows[name][0]) & set(usable)), size)
    }:
        relevant = [set(query) <= set(collection.rows[name][0]) for name in test]
        precisions.append(
            average_precision_score(relevant, [np.prod([found[name, tag] for tag in query]) for name in test])
        )
    [queries] = [
        row for row in pq.read_table(out / "queries.parquet").to_pylist() if row["variant"] == "sigma-ml"
    ]
    assert (queries["count"], queries["map"]) == (
        len(precisions),
        pytest.approx(np.mean(precisions), abs=1e-3),
    )
