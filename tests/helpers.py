"""A synthetic collection that tests can edit, and the ways to run TagProp on it."""

import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
from typer.testing import CliRunner

import tagprop
from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.observer import Observer
from tagprop.errors import InputError
from tagprop.jobs.scan.preview import preview_tags
from tagprop.query.answers import Answers
from tagprop.scoring.heads.registry import open_head
from tagprop.store.snapshot import Snapshot
from tagprop.synthetic import draw_scene
from tagprop_flows.cli import app

QUICK = {"descriptors": "gist,rgb", "neighbours": 10}
COMMAND = [sys.executable, "-m", "tagprop_flows.cli"]


class InProcessClient(InProcessCluster):
    """Stands where a Dask client with two workers would."""

    def __init__(self):
        super().__init__(Observer(), n_workers=2, worker_bytes=8e9)

    def run(self, function, *arguments):
        return self.on_every_worker(function, *arguments)


class Collection:
    def __init__(self, folder, client=None):
        self.folder, self.client = Path(folder), client
        self.images, self.table, self.store = (self.folder / name for name in ("images", "tags.csv", "store"))
        self.images.mkdir(parents=True, exist_ok=True)
        self.rows = {}

    def populate(self, count, first=0):
        """Of ten images, seven are for training, two are for testing and one has no tags."""
        for seed in range(first, first + count):
            self.add(seed, split="test" if seed % 10 in (7, 8) else "train", tagged=seed % 10 != 9)
        return self

    def add(self, seed, name=None, split="train", tagged=True):
        name = name or f"{seed:03}.jpg"
        image, tags = draw_scene(seed)
        (self.images / name).parent.mkdir(exist_ok=True)
        image.save(self.images / name, quality=90)
        self.rows[name] = (tags if tagged else [], split)

    def delete(self, name):
        (self.images / name).unlink()
        del self.rows[name]

    def move(self, name, new_name):
        (self.images / name).rename(self.images / new_name)
        self.rows[new_name] = self.rows.pop(name)

    def names(self, split):
        return [name for name, (tags, its_split) in self.rows.items() if its_split == split and tags]

    def save_table(self):
        with self.table.open("w", newline="", encoding="utf-8") as file:
            rows = [(name, ";".join(tags), split) for name, (tags, split) in self.rows.items()]
            csv.writer(file).writerows([("path", "tags", "split"), *rows])

    def run(self, **settings):
        """Run without Prefect, and give the run's record."""
        self.save_table()
        given = {"images": self.images, "tags": self.table, "store": self.store, **settings}
        if not Path(given["store"], "versions").exists():
            given = QUICK | given
        return tagprop.run(tagprop.Settings(**given), self.client).status()["last_run"]

    def arguments(self):
        self.save_table()
        return ["run", self.images, "--tags", self.table, "--store", self.store]

    @property
    def stored(self):
        return tagprop.StoredCollection(self.store)

    @property
    def snapshot(self):
        return Snapshot.published(str(self.store))

    def in_catalog(self, path):
        """The catalog's flags and labels of one image."""
        catalog = self.snapshot.catalog
        return catalog.at(np.array([catalog.ids_at([path])[path]]))

    def partial_labels(self):
        """What is learnt from the images that are not complete, as (path, tag, 1 or −1)."""
        catalog = self.snapshot.catalog
        query = (
            "SELECT path, tag_id, partial_label FROM labels JOIN images USING (id) WHERE partial_label != 0"
        )
        rows = zip(*catalog.tables.sql(query).to_pydict().values(), strict=True)
        return {(path, catalog.vocabulary[tag_id], label) for path, tag_id, label in rows}

    @property
    def head(self):
        return open_head(self.snapshot)


def proposals(store, top=None, include_tagged=True, min_precision=0):
    return Answers(Snapshot.published(str(store))).proposals(top, include_tagged, min_precision)


def rows_of(tables):
    return [row for table in tables for row in table.to_pylist()]


def scores(store, include_tagged=True):
    """Every score, by path and tag."""
    return {
        (row["path"], row["tag"]): row["score"] for row in rows_of(proposals(store, None, include_tagged))
    }


def assert_same_scores(first, second, tolerance=1e-6):
    assert first.keys() == second.keys()
    np.testing.assert_allclose([first[key] for key in first], [second[key] for key in first], atol=tolerance)


def identity(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def contents(folder):
    return {str(path): identity(path) for path in Path(folder).rglob("*") if path.is_file()}


def results_in(store):
    """Its files, but for the records of its runs, as even a refused run leaves one."""
    return {path: sha256 for path, sha256 in contents(store).items() if Path(path).parent != store / "runs"}


def cli(*arguments, status=0, env=None, cwd=None):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"TAGPROP_RETRY_SECONDS": "0"} | (env or {}),
        cwd=cwd,
        timeout=900,
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def in_process(*arguments):
    """A command without a process of its own, where it can see what a test has registered."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def ending(*arguments, status, env=None):
    """As `cli`, without the seconds that a process takes to start. For commands that start no cluster."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env)
    assert (2 if isinstance(result.exception, InputError) else result.exit_code) == status, result.exception
    return result


def help_of(command):
    return " ".join(in_process(command, "--help").split())


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def wait_until(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result


def sidecar(**fields):
    """An XMP packet with the lists `dc`, `lr` and `digiKam`, and with content that is not ours."""
    names = {"dc": "dc:subject", "lr": "lr:hierarchicalSubject", "digiKam": "digiKam:TagsList"}
    bags = {
        names[field]: "".join(f"<rdf:li>{escape(item)}</rdf:li>" for item in items)
        for field, items in fields.items()
    }
    lists = "".join(f"<{name}><rdf:Bag>{bag}</rdf:Bag></{name}>" for name, bag in bags.items())
    return f"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<!-- a remark -->
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="3" xmp:Label="two&#xA;lines">{lists}</rdf:Description>
</rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("no ExifTool on PATH")
    return subprocess.run(
        ["exiftool", *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def preview(settings):
    """The tags by path, and the warnings."""
    return preview_tags(settings)[:2]


def tags_in(folder, **settings):
    return preview(tagprop.Settings(images=folder, **settings))[0]
