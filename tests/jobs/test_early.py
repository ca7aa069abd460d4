"""A first run reads each file once, and a long one publishes early versions."""

import os
import shutil
from collections import Counter
from importlib import import_module

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import tagprop
from helpers import assert_same_scores, in_process, scores, sidecar
from tagprop.cluster.observer import Observer
from tagprop.jobs import early, pipeline
from tagprop.jobs.opening import open_run
from tagprop.jobs.planning import beginning
from tagprop.scoring import tag_names
from tagprop.store import upkeep
from tagprop.store.files.locations import Location
from tagprop.store.snapshot import Snapshot
from tagprop.views.web.server import make_app
from things import Things

N_IMAGES, AT_ONCE = 400, 1e-6


class Stopped(Exception):
    pass


def count_reads(log):
    """On a worker: note each whole read of an image, and each batch that is embedded."""
    reader, read = import_module("things").Reader, Location.read
    embed = reader.embed

    def note(lines):
        with open(log, "a") as file:  # noqa: PTH123
            file.write(lines)

    def noting_read(location):
        note(f"{location.name}\n" if location.name.endswith(".png") else "")
        return read(location)

    def noting_embed(self, images):
        note("embedded\n" * len(images))
        return embed(self, images)

    Location.read, reader.embed, Location.unpatched = noting_read, noting_embed, (read, embed)


def stop_counting():
    Location.read, import_module("things").Reader.embed = Location.unpatched


@pytest.fixture
def things(tmp_path, client):
    """Only the last images by name are tagged."""
    things = Things(tmp_path, client, N_IMAGES)
    for name in list(things.rows)[-12:]:
        things.rows[name] = (things.truth[name], "train")
    return things


@pytest.fixture
def counts(things, client, tmp_path):
    client.run(count_reads, log := tmp_path / "reads.txt")
    yield lambda: Counter(log.read_text().split())
    client.run(stop_counting)


def run_until_the_first_version(things, **more):
    def call(name, work):
        manifest = work()
        if name == "publish":
            raise Stopped
        return manifest

    things.save_table()
    source = {"images": things.images, "tags": things.table, "vocabulary": things.words} | more
    settings = tagprop.Settings(store=things.store, descriptors="things", early_minutes=AT_ONCE, **source)
    with pytest.raises(Stopped), open_run(settings, Observer(), things.client) as context:
        pipeline.run_stages(context, call)


def assert_each_was_read_and_embedded_once(counts):
    found = counts()
    assert N_IMAGES <= found.pop("embedded") < N_IMAGES + 8  # The rest are trial pictures.
    assert len(found) == N_IMAGES
    return sum(n_reads > 1 for n_reads in found.values())


def test_a_first_run_reads_a_file_once_and_a_move_embeds_nothing(things, counts):
    assert things.run()["version"] == 1
    assert assert_each_was_read_and_embedded_once(counts) == 12  # The report's examples.
    assert not [name for name in os.listdir(things.store / "pieces") if name.startswith("scan")]  # noqa: PTH208
    before = counts()["embedded"]
    things.move("0001.png", "moved.png")
    assert things.run()["read"] == 1 and counts()["embedded"] == before


@pytest.mark.slow
def test_the_last_version_equals_that_of_a_run_without_early_ones(things, counts, tmp_path, monkeypatch):
    # As in a large archive, an early version has the last one's scales, and a sample of the same size.
    monkeypatch.setattr(beginning, "_ENOUGH_TO_FIT_ON", 5)
    monkeypatch.setattr(tag_names, "SAMPLE_IMAGES", 16)
    record = things.run(early_minutes=AT_ONCE, keep_versions=9, grace_hours=0)
    assert record["version"] > 2 and not things.stored.status()["to_come"]
    assert_each_was_read_and_embedded_once(counts)
    store = things.snapshot.store
    sizes = [Snapshot(store, store.manifest(version)).catalog.n_images for version in store.versions()]
    assert sizes == sorted(set(sizes)) and sizes[0] <= N_IMAGES / 8
    with pytest.raises(tagprop.InputError, match="no earlier version"):
        upkeep.roll_back(store)
    assert things.run()["outcome"] == "unchanged"
    with_early, things.store = scores(things.store), tmp_path / "plain"
    assert things.run(early_minutes=0)["version"] == 1
    assert_same_scores(with_early, scores(things.store))


def test_an_early_version_has_the_tagged_images_and_says_what_is_to_come(things, counts, tmp_path):
    run_until_the_first_version(things)
    status = things.stored.status()
    assert status["training"] == 12 and status["images"] + status["to_come"]["images"] == N_IMAGES
    notice = f"{status['to_come']['images']} more images are still to come, at about"
    assert notice in in_process("status", "--store", things.store)
    app = make_app(tagprop.Settings(store=things.store))
    signed_in = {"Authorization": f"Bearer {app.state.guard.token}"}
    with TestClient(app, base_url="http://127.0.0.1", headers=signed_in) as page:
        assert notice in page.get("/").text and notice in page.get("/overview").text
    untagged = things.stored.paths[0]
    things.stored.decide([(untagged, "Grandma", "accept")])

    assert things.run()["outcome"] == "published" and things.stored.status()["images"] == N_IMAGES
    assert_each_was_read_and_embedded_once(counts)
    assert things.stored.search(["Grandma"], 1)[0]["path"] == untagged


def test_vectors_that_a_scan_left_are_made_again_where_they_are_damaged(things, tmp_path):
    run_until_the_first_version(things)
    for folder in things.store.glob("pieces/scan-*/things-*"):
        shutil.rmtree(folder)
    things.run()
    resumed, things.store = scores(things.store), tmp_path / "plain"
    things.run(neighbours=200)
    assert_same_scores(resumed, scores(things.store))


@pytest.mark.slow
def test_a_portion_whose_tags_are_too_rare_does_not_end_the_run(things):
    things.tag(N_IMAGES).run(early_minutes=AT_ONCE, vocabulary=None, min_count=30)
    assert things.stored.status()["training"] == N_IMAGES


def test_a_long_run_with_nothing_to_learn_from_says_so_early(things, counts):
    with pytest.raises(tagprop.InputError, match="--variant sigma-kernel"):
        things.tag(0).run(early_minutes=AT_ONCE, vocabulary=None, variant="sigma-ml")
    assert counts()["embedded"] < N_IMAGES / 4


@pytest.mark.slow
@pytest.mark.parametrize("early_minutes", [0, AT_ONCE])
def test_a_decision_on_an_early_version_follows_an_edit(things, early_minutes):
    run_until_the_first_version(things)
    edited, replaced = things.stored.paths[:2]
    things.stored.decide([(edited, "Grandma", "accept"), (replaced, "Grandpa", "accept")])
    Image.open(things.images / edited).copy().save(things.images / edited, compress_level=0)
    Image.open(things.images / replaced).rotate(90).save(things.images / replaced)
    [warning] = [text for text in things.run(early_minutes=early_minutes)["warnings"] if "gone" in text]
    assert replaced in warning and edited not in warning
    assert things.stored.search(["Grandma"], 1)[0]["path"] == edited
    assert "Grandpa" not in things.snapshot.catalog.vocabulary


@pytest.mark.slow
def test_a_share_that_is_away_after_an_early_version_loses_no_work(things, counts, tmp_path):
    run_until_the_first_version(things)
    away = things.images.rename(tmp_path / "away")
    things.images.mkdir()
    for name in list(things.rows)[-5:]:
        shutil.copy2(away / name, things.images)
    with pytest.raises(tagprop.InputError, match="images of the last run are gone"):
        things.run(tags=None)
    shutil.rmtree(things.images)
    away.rename(things.images)
    things.run()
    assert_each_was_read_and_embedded_once(counts)


@pytest.mark.slow
def test_the_wrong_folder_is_refused_before_it_is_described_and_a_moved_one_is_not(things, counts, tmp_path):
    things.run(tags=None)
    before, other = counts(), tmp_path / "other"
    other.mkdir()
    for number in range(9):
        Image.new("L", (16, 16), number).save(other / f"flat-{number}.png")
    with pytest.raises(tagprop.InputError, match="At least 400 of the 400 images"):
        things.run(images=other, tags=None)
    assert counts() == before
    things.images.rename(other / "moved")
    things.run(images=other, tags=None)
    assert things.stored.status()["images"] == N_IMAGES + 9


@pytest.mark.slow
@pytest.mark.parametrize("reads_names", [True, False])
def test_the_search_for_tagged_files_ends_in_time_if_the_run_can_begin(things, reads_names, monkeypatch):
    monkeypatch.setattr(early, "_SEARCH_SECONDS", 0)
    for name in list(things.rows)[-12:]:
        (things.images / f"{name}.xmp").write_bytes(sidecar(dc=things.truth[name]))
    run_until_the_first_version(
        things, tags=None, vocabulary=None, variant="sigma-kernel" if reads_names else "sigma-ml"
    )
    status = things.stored.status()
    assert status["to_come"] and (status["training"] < 6 if reads_names else status["training"] == 12)
