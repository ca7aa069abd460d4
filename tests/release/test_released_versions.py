"""Today's code against every release: what it stored still opens, and what it offered is still there.

These tests share one file because they share the release's stores, which take long to write.
"""

import json
import pickle
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from release_comparison import differences, fields, incompatibilities
from release_estimators import CASES, behaviour
from release_files import STORES, restore, sidecars
from release_history import RELEASES, install, probe, public_names
from sklearn.base import clone

import tagprop
from helpers import Collection, assert_same_scores, scores, sidecar
from tagprop.collection.xmp import Packet
from tagprop.store import upkeep
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.synthetic import draw_scene

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("releases")]

ANSWERS = ["commands", "exports", "python", "web"]
IMAGES = 60
STEM_NAMES = "export --format XMP --stem-names --dry-run"
# The release wrote CSV into `--out p.parquet`. Without such an ending it is still CSV, as the answers show.
FORMAT_BY_ENDING = "/export/--format/default was 'csv', and is None"
KILLED_RUN = """
import os, signal, sys
from tagprop import Settings
from tagprop.cluster.observer import Observer
from tagprop.jobs import opening, pipeline

class Killing(Observer):
    def stage(self, name):
        if name == sys.argv[3]:
            os.kill(os.getpid(), signal.SIGKILL)

with opening.open_run(Settings(store=sys.argv[1], scheduler=sys.argv[2]), Killing()) as context:
    pipeline.run_stages(context)
"""


def write_keywords(collection):
    """Tags in each of the forms that make an export write one of its records."""
    for number, (name, (tags, _)) in enumerate(collection.rows.items()):
        if not tags:
            continue
        path, (sky, ground, *things) = collection.images / name, tags
        if number % 10 == 0:
            draw_scene(number)[0].save(path, quality=90, xmp=sidecar(dc=tags))
        elif number % 10 == 2:
            path.with_suffix(".xmp").write_bytes(sidecar(dc=tags))
        else:
            branches = [f"Sky|{sky}", f"Land|Ground|{ground}", *things]
            path.with_name(f"{name}.xmp").write_bytes(sidecar(dc=tags, lr=branches))


def write_vectors(collection, names):
    pictures = (draw_scene(int(Path(name).stem))[0].resize((3, 3), Image.Resampling.BOX) for name in names)
    np.save(collection / "embeddings.npy", np.array([np.ravel(picture) / 255 for picture in pictures]))
    (collection / "embeddings.txt").write_text("\n".join(names))


def write_collections(folder):
    exact, approximate, vectors = (Collection(folder / name).populate(IMAGES) for name in STORES)
    write_keywords(exact)
    (exact.images / "broken.jpg").write_bytes(b"not a picture")
    approximate.save_table()
    vectors.save_table()
    write_vectors(folder / "vectors", list(vectors.rows))
    shutil.rmtree(vectors.images)
    draw_scene(1000)[0].save(folder / "newcomer.jpg", quality=90)


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """A release, the folder of all that it wrote, and what the probe found under it."""
    base = tmp_path_factory.mktemp(f"release-{request.param}")
    folder, packages, names = base / "collections", install(request.param, base), public_names(request.param)
    write_collections(folder)
    found = probe(folder, "--write", "--names", *names, packages=packages)
    assert len(found["modules"]) == 2, "the driver and its worker"
    for files in found["modules"].values():
        assert files and all(Path(file).is_relative_to(packages) for file in files), files
    return SimpleNamespace(folder=folder, packages=packages, names=names, found=found)


@pytest.fixture(scope="session")
def today(release, client):
    """What the probe finds under today's code, in the release's stores."""
    try:
        found = probe(release.folder, "--scheduler", client.scheduler.address, "--names", *release.names)
    finally:
        restore(release.folder)
    for files in found["modules"].values():
        assert tagprop.__file__ in files
        assert not any(Path(file).is_relative_to(release.packages) for file in files)
    return found


@pytest.fixture(params=STORES)
def released_collection(request, release):
    """The folder of one of the release's collections, which is put back after the test."""
    yield release.folder / request.param
    restore(release.folder)


def run_again(collection, client):
    return tagprop.run(tagprop.Settings(store=collection / "store"), client)


def n_skipped(collection):
    """More can be decoded than the release could, so the files that it skipped are read once more."""
    return len(list(collection.glob("images/broken.jpg")))


def formats_of(store):
    return [json.loads(path.read_text())["format"] for path in sorted(store.glob("versions/*/manifest.json"))]


def test_the_release_stored_all_that_is_to_be_checked(release):
    exact, approximate, vectors = (release.found[name] for name in STORES)
    # Otherwise the same failure on both sides would pass for agreement.
    assert re.findall(r"FAILED.{0,300}", json.dumps(release.found)) == []
    assert [file["path"] for file in exact["python"]["status"]["skipped"]] == ["broken.jpg"]
    actions = {entry["action"] for entry in exact["exports"]["decisions"]}
    assert actions == {"accept", "reject", "done", "clear", "reopen", "follow"}
    written = "".join(sidecars(release.folder / "exact/images").values())
    assert all(record in written for record in ("Proposed", "Accepted", "Carried", "Mirrored"))
    assert "TagProp|Sky|" in written
    assert exact["python"]["status"]["search_loss"] is None
    assert approximate["python"]["status"]["search_loss"] and approximate["python"]["status"]["test"]
    assert vectors["python"]["descriptor_names"] == ["embeddings"]
    for name in STORES:
        assert release.found[name]["exports"]["export --since 1"]["rows"]


def test_the_probe_asked_every_json_command_and_every_route_of_the_api(release):
    interface, exact = release.found["interface"], release.found["exact"]
    with_json = {name for name, flags in interface["commands"].items() if "--json" in flags}
    assert with_json == {question.split()[0] for question in exact["commands"]}
    answered = {
        re.sub(r"[0-9a-f]{64}", "{}", request.partition("?")[0])
        for request, reply in (
            exact["web"] | {"POST /api/decisions": exact["changes"]["decide"]["reply"]}
        ).items()
        if reply["status"] == 200
    }
    assert set(interface["routes"]) <= answered
    assert list(interface["python"]) == release.names
    assert {f"tagprop.{name}" for name in ("TagProp", "synthetic.draw_scene")} <= set(release.names)


@pytest.mark.parametrize("part", ["commands", "settings", "routes", "python"])
def test_the_released_interface_is_kept(release, today, part):
    assert release.found["interface"][part]
    found = incompatibilities(release.found["interface"][part], today["interface"][part])
    assert [complaint for complaint in found if complaint != FORMAT_BY_ENDING] == []


@pytest.mark.parametrize("kind", ANSWERS)
def test_every_released_field_is_kept(release, today, kind):
    released, current = (fields([found[name][kind] for name in STORES]) for found in (release.found, today))
    assert sorted(released - current) == []


@pytest.mark.parametrize("kind", ANSWERS)
@pytest.mark.parametrize("store", STORES)
def test_a_released_store_gives_the_same_answers(release, today, store, kind):
    released = {
        question: answer for question, answer in release.found[store][kind].items() if question != STEM_NAMES
    }
    assert differences(released, today[store][kind]) == []


def test_stem_names_are_written_though_the_other_name_exists(release, today):
    """The release edited whichever sidecar there was, which Lightroom then did not read."""
    assert "create 009.xmp" in set(today["exact"]["exports"][STEM_NAMES]) - set(
        release.found["exact"]["exports"][STEM_NAMES]
    )


@pytest.mark.parametrize("store", ["exact", "approximate"])
def test_no_image_gains_or_loses_tags(release, today, store):
    """The keys of this answer are images, so here an added one is a difference."""
    assert today[store]["commands"]["tags"] == release.found[store]["commands"]["tags"]


@pytest.mark.parametrize("store", STORES)
def test_a_released_store_is_whole(today, store):
    assert "is whole" in today[store]["changes"]["verify"]


@pytest.mark.parametrize("store", STORES)
def test_a_released_store_rolls_back(release, today, store):
    released, current = (found[store]["changes"]["rollback"] for found in (release.found, today))
    assert differences(released["export"], current["export"]) == []
    assert current["version"] == release.found[store]["python"]["version"] + 1
    assert "is whole" in current["verify"]


@pytest.mark.parametrize("store", STORES)
def test_a_released_log_takes_new_decisions(release, today, store):
    released, current = (found[store]["changes"]["decide"] for found in (release.found, today))
    assert differences(released, current) == []
    assert current["entries"] == len(release.found[store]["exports"]["decisions"]) + 1


@pytest.mark.parametrize("tree", ["images", "tree"])
def test_an_export_adds_to_the_released_sidecars_only_the_metadata_that_they_hid(release, today, tree):
    written, current = sidecars(release.folder / "exact" / tree), today["exact"]["changes"][f"export {tree}"]
    hiding = {name for name, text in written.items() if "Carried" in text}
    assert written.keys() == current.keys() and (hiding or tree == "tree")
    assert {name for name in written if current[name] != written[name]} == hiding
    for name in hiding:
        before, after = (Packet(texts[name].encode()) for texts in (written, current))
        assert after.items("xmp:Rating") == ["3"] and not before.has("xmp:Rating")
        assert after.properties() | before.properties() == after.properties()


@pytest.mark.parametrize("tree", ["images", "tree"])
def test_an_undo_gives_what_the_releases_gives(release, today, tree):
    released, current = (found["exact"]["changes"][f"undo {tree}"] for found in (release.found, today))
    assert current == released != sidecars(release.folder / "exact" / tree)


def test_a_new_run_describes_nothing_and_keeps_the_papers_scores(release, released_collection, client):
    """It looks for copies, and `sigma-kernel` is fitted again. After that there is nothing to do."""
    store, is_kernel = released_collection / "store", released_collection.name == "approximate"
    before = scores(store)
    stored = run_again(released_collection, client)
    expected = {
        "read": n_skipped(released_collection),
        "described": 0,
        "searched_pairs": 0,
        "trained": is_kernel,
    }
    assert differences(expected, stored.status()["last_run"]) == []
    assert stored.vocabulary == release.found[released_collection.name]["python"]["vocabulary"]
    assert scores(store).keys() == before.keys()
    if not is_kernel:
        assert_same_scores(scores(store), before)
    assert run_again(released_collection, client).status()["last_run"]["outcome"] == "unchanged"


def test_a_run_describes_only_an_added_image(release, released_collection, client):
    name, before = f"{IMAGES:03}.jpg", release.found[released_collection.name]["python"]
    is_vectors = released_collection.name == "vectors"
    if is_vectors:
        write_vectors(
            released_collection, [*(released_collection / "embeddings.txt").read_text().split(), name]
        )
    else:
        draw_scene(IMAGES)[0].save(released_collection / "images" / name, quality=90)
    stored = run_again(released_collection, client)
    expected = {
        "outcome": "published",
        "read": 0 if is_vectors else 1 + n_skipped(released_collection),
        "described": 1,
    }
    assert differences(expected, stored.status()["last_run"]) == []
    assert sorted(stored.paths) == sorted([*before["paths"], name])
    rows = [stored.paths.index(path) for path in before["paths"]]
    for descriptor, released in before["descriptors"].items():
        values = stored.descriptor(descriptor).compute(scheduler="sync")
        np.testing.assert_array_equal(values[rows], released["values"])


@pytest.mark.parametrize("stage", ["neighbours", "evaluate", "publish"])
def test_a_run_that_is_killed_leaves_the_released_format_and_the_next_moves_on(release, client, stage):
    collection = release.folder / "exact"
    store, before = collection / "store", scores(collection / "store")
    try:
        draw_scene(IMAGES)[0].save(collection / "images" / f"{IMAGES:03}.jpg", quality=90)
        killed = subprocess.run([sys.executable, "-c", KILLED_RUN, store, client.scheduler.address, stage])
        assert killed.returncode == -signal.SIGKILL
        assert set(formats_of(store)) == {1}
        assert_same_scores(scores(store), before, 0)
        snapshot = run_again(collection, client)._snapshot
        assert formats_of(store)[-1] == 2 and not upkeep.verify_version(snapshot)
        assert snapshot[Neighbours].borrowed() == [
            snapshot.store.manifest(snapshot.manifest.parent).neighbours
        ]
        assert_same_scores({key: score for key, score in scores(store).items() if key in before}, before)
    finally:
        restore(release.folder)


@pytest.mark.parametrize("name", CASES)
def test_a_pickled_estimator_predicts_refits_and_clones(release, name):
    model, X_new = pickle.loads((release.folder / f"{name}.pickle").read_bytes())
    released, case = release.found["estimators"][name], CASES[name]
    assert type(model) is tagprop.TagProp and type(X_new) is type(case.X_new)
    assert differences(released, behaviour(model, X_new)) == []
    assert differences(released, behaviour(pickle.loads(pickle.dumps(model)), X_new)) == []
    assert differences(released, behaviour(clone(model).fit(case.X, case.y), X_new)) == []
    assert differences(released, behaviour(model.fit(case.X, case.y), X_new)) == []
