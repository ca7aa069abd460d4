"""Kinds of artifact: the lists that follow from them, and their versions."""

import re
from pathlib import Path
from typing import Annotated

import pytest

import tagprop.jobs.pipeline  # noqa: F401 (so that every kind is defined)
from helpers import assert_same_scores, scores
from tagprop.neighbours import search
from tagprop.store.artifact import KINDS
from tagprop.store.artifacts.evaluation import Evaluation, Thumbnails
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Neighbours, Sketcher
from tagprop.store.manifest import Entry, Manifest


def test_a_new_field_of_the_manifest_is_listed_wherever_it_lies():
    class Partition(Entry):
        pictures: Annotated[str, Thumbnails]

    class Later(Manifest):
        more: Annotated[str, Sketcher] = "sketcher-1"
        partitions: list[Partition] = [Partition(pictures="thumbnails-1")]  # noqa: RUF012

    assert sorted(Later(model="model-1").artifacts()) == ["model-1", "sketcher-1", "thumbnails-1"]


def test_every_piece_that_a_manifest_mentions_is_listed(collection):
    collection.run(descriptors="harris-hue", search="approximate")
    manifest = collection.snapshot.manifest
    mentioned = set(re.findall(r'"([a-z-]+-[0-9a-f]{20})"', manifest.model_dump_json()))
    assert len(mentioned) > 12 and mentioned <= set(manifest.artifacts())


def test_every_kind_is_documented():
    assert set(KINDS) <= set(
        re.findall(r"`([\w-]+)`", (Path(__file__).parents[2] / "docs/store.md").read_text())
    )


def set_measuring(is_faulty):
    """On a worker: an algorithm whose distances a later version corrects."""
    if not hasattr(search, "true_measure"):
        search.true_measure = search.measure
    search.measure = (
        (lambda *arguments: search.true_measure(*arguments) ** 3) if is_faulty else search.true_measure
    )


def test_a_raised_version_reaches_all_that_is_made_from_it(collection, client, tmp_path, monkeypatch):
    collection.run(store=tmp_path / "sound")
    client.run(set_measuring, True)
    try:
        collection.run(retrain_after=0.5)
    finally:
        client.run(set_measuring, False)
    assert scores(collection.store) != pytest.approx(scores(tmp_path / "sound"), abs=0.01)
    assert collection.run()["outcome"] == "unchanged"
    monkeypatch.setattr(Neighbours, "version", 2)
    record = collection.run()
    assert (record["described"], record["searched_pairs"], record["trained"]) == (0, 0, True)
    assert_same_scores(scores(collection.store), scores(tmp_path / "sound"))
    assert collection.run()["outcome"] == "unchanged"


@pytest.mark.parametrize(
    ("kind", "renewed"),
    [
        (Evaluation, {"evaluation", "baselines", "reliability"}),
        (
            FittedModel,
            {
                "model",
                "calibration",
                "votes",
                "proposals",
                "held-out",
                "evaluation",
                "baselines",
                "reliability",
            },
        ),
    ],
)
def test_a_raised_version_leaves_the_rest_alone(collection, monkeypatch, kind, renewed):
    collection.run(retrain_after=0.5)
    before = collection.snapshot.manifest.artifacts()
    monkeypatch.setattr(kind, "version", 2)
    collection.run()
    assert {
        name.rpartition("-")[0] for name in collection.snapshot.manifest.artifacts() if name not in before
    } == renewed
