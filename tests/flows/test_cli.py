import csv
import io
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from helpers import cli, cli_json, contents, proposals, rows_of, scores, wait_until
from servers import prefect_query
from tagprop import InputError
from tagprop.model.variants import PAPER_VARIANTS
from tagprop.query import answers

MEASURES = {"precision", "recall", "f1", "n_plus", "bep", "map"}


@pytest.mark.slow
def test_a_run_is_one_flow_with_a_task_for_each_stage(collection, prefect_api, tmp_path):
    (collection.images / "broken.png").write_bytes(b"?")
    flags = ["--descriptors", "gist,rgb", "--neighbours", 10, "--performance-report", tmp_path / "dask.html"]
    result = cli(*collection.arguments(), *flags, env=prefect_api)
    assert "Dask dashboard: http://127.0.0.1:" in result.stderr and "broken.png" in result.stderr
    assert "mAP" in result.stdout and str(collection.store / "report.html") in result.stdout
    assert "neighbours-search" in (tmp_path / "dask.html").read_text()
    [flow_run] = [
        run for run in prefect_query(prefect_api, "flow_runs") if str(tmp_path) in str(run["parameters"])
    ]
    assert flow_run["name"].startswith(f"{collection.store.name} 2")
    of_this_run = {"flow_runs": {"id": {"any_": [flow_run["id"]]}}}
    tasks = wait_until(
        lambda: (
            len(
                found := prefect_query(
                    prefect_api, "task_runs", sort="EXPECTED_START_TIME_ASC", **of_this_run
                )
            )
            == 8
            and found
        )
    )
    assert [task["name"] for task in tasks] == list(collection.stored.status()["last_run"]["seconds"])
    artifacts = {
        artifact["key"]: artifact["data"]
        for artifact in prefect_query(prefect_api, "artifacts", **of_this_run)
    }
    assert artifacts["tagprop-progress"] == 100 and "127.0.0.1" in artifacts["tagprop-dashboard"]
    assert "mAP" in artifacts["tagprop-measures"] and "broken.png" in artifacts["tagprop-skipped"]

    again = cli("run", "--store", collection.store, "--variant", "ml", env=prefect_api)
    assert "`variant` changes from sigma-ml to ml" in again.stderr
    assert cli_json("status", "--store", collection.store)["last_run"]["described"] == 0
    assert "Version 1 is published again" in cli("rollback", "--store", collection.store).stdout
    assert list(cli_json("evaluate", "--store", collection.store)) == ["sigma-ml"]


def test_status_tags_annotate_and_search(finished):
    store, image = ("--store", finished.store), finished.images / "009.jpg"
    status = cli_json("status", *store)
    assert (status["images"], status["tagged"], status["last_run"]["described"]) == (150, 135, 150)
    assert [file["path"] for file in status["skipped"]] == ["broken.jpg"]
    expected = {name: sorted(tags) for name, (tags, _) in finished.rows.items()} | {"broken.jpg": []}
    assert list(cli_json("tags", finished.images, "--tags", finished.table).items()) == sorted(
        expected.items()
    )
    assert cli_json("annotate", image, *store, "--top", 3) == finished.stored.annotate([image], 3)
    assert cli_json("search", "sea", "boat", *store, "--top", 4) == finished.stored.search(["sea", "boat"], 4)
    assert (
        "broken.jpg" in cli("status", *store).stdout and "009.jpg: " in cli("annotate", image, *store).stdout
    )


def test_the_reading_commands_load_neither_prefect_nor_dask(finished):
    code = "import sys; from tagprop_flows.cli import app; app(sys.argv[1:], standalone_mode=False); "
    code += "sys.exit(bool({'prefect', 'dask', 'sklearn'} & set(sys.modules)))"
    for command in (["status"], ["search", "sea"], ["export"], ["evaluate"]):
        subprocess.run(
            [sys.executable, "-c", code, *command, "--store", finished.store], check=True, capture_output=True
        )


def test_export(finished, tmp_path):
    store = ("--store", finished.store)
    rows = list(csv.DictReader(io.StringIO(cli("export", *store, "--format", "csv", "--top", 5).stdout)))
    cli(
        "export",
        *store,
        "--format",
        "parquet",
        "--out",
        tmp_path / "all.parquet",
        "--top",
        "all",
        "--include-tagged",
    )
    everything = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert len(rows) == 45 * 5
    assert list(rows[0]) == [
        "path",
        "tag",
        "score",
        "rank",
        "probability",
        "source",
        "basis",
        "sha256",
        "taken",
    ]
    found = scores(finished.store)
    assert all(float(row["score"]) == found[row["path"], row["tag"]] for row in rows)
    given = {(name, tag) for name in finished.names("train") for tag in finished.rows[name][0]}
    pairs = {(name, tag) for name in finished.rows for tag in finished.stored.vocabulary}
    assert {(row["path"], row["tag"]) for row in everything} == pairs - given
    first = [row for row in everything if row["path"] == "000.jpg"]
    assert [row["rank"] for row in first] == list(range(1, len(first) + 1))
    assert first == sorted(first, key=lambda row: -row["score"])


def test_exporting_everything_is_refused_past_its_limit(finished, monkeypatch):
    monkeypatch.setattr(answers, "MAX_ROWS_OF_ALL", 100)
    for top in (None, 9999):
        with pytest.raises(InputError, match="765 rows"):
            proposals(finished.store, top, False)
    assert len(rows_of(proposals(finished.store, 5, False))) > 100


def test_odd_names_survive_and_stay_text_in_a_spreadsheet(collection):
    collection.rows["000.jpg"] = (["=1+1", "@home", '"quoted", 海'], "train")
    collection.add(100, "+a;=b.jpg", tagged=False)
    collection.add(101, os.fsdecode(b"caf\xe9.jpg"), tagged=False)
    del collection.rows[os.fsdecode(b"caf\xe9.jpg")]
    collection.run()
    rows = list(
        csv.DictReader(io.StringIO(cli("export", "--store", collection.store, "--top", "all").stdout))
    )
    assert {"'=1+1", "'@home", '"quoted", 海'} <= {row["tag"] for row in rows}
    assert {"'+a;'=b.jpg", "caf\\xe9.jpg"} <= {row["path"] for row in rows}
    assert ("+a;=b.jpg", "=1+1") in scores(collection.store)
    assert collection.run()["read"] == 0


@pytest.mark.slow
def test_evaluating_every_variant_publishes_nothing(collection):
    collection.run()
    before = contents(collection.store / "versions"), scores(collection.store)
    results = cli_json("evaluate", "--store", collection.store, "--variant", "all", "--queries")
    assert list(results) == list(PAPER_VARIANTS)
    for measures in results.values():
        assert set(measures) >= MEASURES and measures["map"] > 0.4
        assert {"count", "map", "single", "multi", "easy", "difficult", "bep"} <= set(measures["queries"])
    assert (contents(collection.store / "versions"), scores(collection.store)) == before
    assert collection.run(variant="sigma-sd")["measures"].items() <= results["sigma-sd"].items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run {folder}/absent --tags {table} --store {new}", "no folder at"),
        ("run {images} --tags {folder}/absent.csv --store {new}", "no file at"),
        ("run {images} --tags {table} --store {new} --variant sigmaml", "Did you mean 'sigma-ml'"),
        ("run {images} --tags {table} --store {new} --descriptors gits", "Did you mean 'gist'"),
        ("run {images} --tags {table}", "--store"),
        ("status --store {new}", "no store"),
        ("search bot --store {store}", "Did you mean 'boat'"),
        ("annotate {images}/broken.jpg --store {store}", "not an image"),
        ("export --store {store} --top none", "--top"),
        ("export --store {store} --out {images}/000.jpg", "must not replace"),
        ("demo --store {store}", "holds something else"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_one_message(finished, tmp_path, arguments, message):
    result = cli(
        *(word.format(new=tmp_path / "new", **vars(finished)) for word in arguments.split()), status=2
    )
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not result.stdout and not (tmp_path / "new").exists()
