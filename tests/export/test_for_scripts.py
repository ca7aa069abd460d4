"""Exports as other programs want them: their shapes, their filters and their targets."""

import csv
import io
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import COMMAND, Collection, cli, cli_json, contents, in_process
from tagprop import InputError
from tagprop.errors import RunError


@pytest.fixture(scope="module")
def albums(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("albums"), client).populate(60)
    for seed, name in enumerate(["trip/a.jpg", "trip/b.jpg", "trips/c.jpg"], 100):
        collection.add(seed, name, tagged=False)
    shutil.copy(collection.images / "trip/a.jpg", collection.images / "copy.jpg")
    collection.run()
    collection.stored.decide([("trip/b.jpg", "sea", "accept"), ("009.jpg", "sea", "accept")])
    return collection


def exported(collection, *flags):
    lines = in_process("export", "--store", collection.store, "--format", "jsonl", *flags)
    return list(map(json.loads, lines.splitlines()))


def test_filters_only_leave_out_rows_and_python_gives_the_same(albums):
    everything = exported(albums)
    in_trip = [row for row in everything if row["path"].startswith("trip/")]
    assert exported(albums, "--folder", "trip") == in_trip != []
    assert exported(albums, "--folder", albums.images / "trip") == in_trip
    of_tags = [row for row in everything if row["tag"] in ("sea", "boat")]
    assert exported(albums, "--tag", "SEA", "--tag", "boat") == of_tags != everything
    both = albums.stored.proposals(tags="sea", folder="trip").to_pylist()
    assert both == [row for row in in_trip if row["tag"] == "sea"] != []
    assert {row["path"] for row in exported(albums, "--folder", "trip", "--since", 1)} == {"trip/b.jpg"}
    for flags, message in (
        (["--tag", "see"], "Did you mean"),
        (["--folder", "tri"], "no image in the folder"),
    ):
        with pytest.raises(InputError, match=message):
            exported(albums, *flags)


def test_one_row_for_each_image(albums):
    by_path = {path: list(rows) for path, rows in groupby(exported(albums), lambda row: row["path"])}
    lists = {"tags": "tag", "scores": "score", "probabilities": "probability", "sources": "source"}
    lists["bases"] = "basis"
    expected = [
        {"path": path, "sha256": rows[0]["sha256"], "taken": None}
        | {plural: [row[name] for row in rows] for plural, name in lists.items()}
        for path, rows in by_path.items()
    ]
    assert exported(albums, "--per-image") == albums.stored.proposals(per_image=True).to_pylist() == expected
    sheet = csv.DictReader(io.StringIO(in_process("export", "--store", albums.store, "--per-image")))
    assert [row["tags"].split(";") for row in sheet] == [row["tags"] for row in expected]
    assert albums.stored.proposals(min_precision=1, tags="boat", per_image=True).num_rows == 0


def test_an_image_that_has_left_has_one_row_with_empty_lists(collection):
    collection.run()
    collection.delete("009.jpg")
    collection.run()
    [row] = collection.stored.proposals(5, since=1, per_image=True).to_pylist()
    assert (row["path"], row["tags"], row["change"]) == ("009.jpg", [], "removed")


def test_the_name_of_the_file_chooses_the_format_unless_one_is_given(albums, tmp_path):
    for name in ("p.PARQUET", "p.jsonl", "p.out"):
        in_process("export", "--store", albums.store, "--out", tmp_path / name)
    in_process("export", "--store", albums.store, "--out", tmp_path / "csv.parquet", "--format", "csv")
    rows = list(map(json.loads, (tmp_path / "p.jsonl").read_text().splitlines()))
    assert pq.read_table(tmp_path / "p.PARQUET").to_pylist() == rows
    assert (tmp_path / "p.out").read_text() == (tmp_path / "csv.parquet").read_text()
    assert (tmp_path / "p.out").read_text().startswith("path,tag,")


def test_links_and_pipes_are_written_through(albums, tmp_path):
    export, expected = ["export", "--store", albums.store, "--out"], albums.stored.proposals()
    link, target, pipe = tmp_path / "link.parquet", tmp_path / "elsewhere/target", tmp_path / "pipe.parquet"
    link.symlink_to(target)
    for _ in ("dangling", "existing"):
        in_process(*export, link)
        assert link.is_symlink() and pq.read_table(target) == expected
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(pipe.read_bytes)
        in_process(*export, pipe)
        assert pipe.is_fifo() and pq.read_table(pa.BufferReader(reading.result(60))) == expected
    (tmp_path / "image.csv").symlink_to(albums.images / "000.jpg")
    with pytest.raises(InputError, match="is an image"):
        in_process(*export, tmp_path / "image.csv")


@pytest.mark.slow
def test_a_link_to_standard_output_adds_to_the_file_that_the_shell_opened(albums, tmp_path):
    log, link = tmp_path / "log", tmp_path / "stdout"
    log.write_text("earlier\n")
    link.symlink_to(log)
    with log.open("a") as output:
        subprocess.run(
            [*COMMAND, "export", "--store", albums.store, "--out", link], stdout=output, check=True
        )
    assert log.read_text().startswith("earlier\npath,tag,")


def test_a_script_can_tell_that_sidecars_were_skipped(collection):
    collection.add(100, "trip/a.jpg", tagged=False)
    collection.run()
    (collection.images / "009.jpg.xmp").write_text("<broken")
    export = ["export", "--store", collection.store, "--format", "xmp"]
    assert json.loads(in_process(*export, "--folder", "trip", "--strict", "--json"))["created"] == 1
    summary = cli_json(*export, "--strict", status=1)
    assert [entry["path"] for entry in summary["skipped"]] == ["009.jpg"] and summary["unchanged"] == 1
    in_process(*export, "--undo", "--folder", "trip")
    assert (
        not (collection.images / "trip/a.jpg.xmp").exists() and (collection.images / "019.jpg.xmp").exists()
    )
    with pytest.raises(RunError, match="skipped: 1"):
        in_process(*export)


def test_a_run_exports_when_there_is_something_new_and_after_a_failure(collection, tmp_path):
    table, blocked = tmp_path / "out/sea.parquet", tmp_path / "out"
    exports = [{"out": table, "tags": ["sea"], "top": 2}, "xmp"]
    with pytest.raises(InputError, match="Cannot tell the format"):
        collection.run(exports="table.xlsx")
    blocked.touch()
    with pytest.raises(OSError):
        collection.run(exports=exports)
    assert collection.stored.health()["state"] == "failed"
    blocked.unlink()
    assert "exports" in collection.run(exports=exports)["seconds"]
    assert pq.read_table(table) == collection.stored.proposals(2, tags=["sea"])
    assert b"TagProp" in (collection.images / "009.jpg.xmp").read_bytes()
    collection.run(exports=exports)  # It sees the sidecars.
    before, written = contents(collection.images), table.stat().st_mtime_ns
    assert collection.run(exports=exports)["outcome"] == "unchanged"
    assert (contents(collection.images), table.stat().st_mtime_ns) == (before, written)
    collection.stored.decide([("009.jpg", "sea", "accept")])
    collection.run(exports=exports)
    assert "owner" in pq.read_table(table)["source"].to_pylist()


def test_annotate_takes_folders_and_a_broken_file_costs_only_itself(albums, tmp_path):
    shutil.copytree(albums.images / "trip", tmp_path / "new/trip")
    (tmp_path / "new/broken.jpg").write_bytes(b"?")
    (tmp_path / "new/notes.doc").touch()
    good = [tmp_path / f"new/trip/{name}.jpg" for name in "ab"]
    arguments = [tmp_path / "absent.jpg", tmp_path / "new", "--store", albums.store, "--json"]
    result = cli("annotate", *arguments, status=2)
    assert json.loads(result.stdout) == albums.stored.annotate(good) == albums.stored.annotate(good[0].parent)
    assert all(text in result.stderr for text in ("absent.jpg", "broken.jpg", "2 of 4"))
    with pytest.raises(InputError, match=r"broken\.jpg"):
        albums.stored.annotate([tmp_path / "new"])
