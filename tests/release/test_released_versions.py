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
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
import release_nights
from distributed import Client, LocalCluster
from PIL import ExifTags, Image
from release_comparison import differences, fields, incompatibilities
from release_estimators import CASES, behaviour
from release_files import DEEP_GREY, NIGHTS, STORES, TAUGHT, UNFINISHED, restore, sidecars
from release_history import FIRST_RELEASE, RELEASES, install, probe, public_names
from release_recalibration import Recalibration
from release_teaching import LESSONS, RENAMED
from scipy.special import logit
from scipy.stats import spearmanr
from sklearn.base import clone

import tagprop
from helpers import (
    Collection,
    assert_same_scores,
    cli,
    contents,
    ending,
    in_process,
    scores,
    sidecar,
    tags_in,
)
from servers import ON_LOOPBACK, running
from tagprop.export import sidecar_edits
from tagprop.sources.xmp.packets import Packet
from tagprop.sources.xmp.records import is_proposal
from tagprop.store import upkeep
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.snapshot import Snapshot
from tagprop.synthetic import draw_scene

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("releases")]

ANSWERS = ["commands", "exports", "python", "web"]
TAUGHT_ANSWERS = [*ANSWERS, "next run", "decisions"]
IMAGES = 60
DONE_SIDECAR = "029.jpg.xmp"
STEM_NAMES = "export --format XMP --stem-names --dry-run"
# The first release wrote CSV into `--out p.parquet`. Without such an ending it is still CSV.
FORMAT_BY_ENDING = "/export/--format/default was 'csv', and is None"
# Lists of tags and of images now end where the likely ones end, unless one of these options is given.
ENDS_WITH_THE_LIKELY = re.compile(
    r"(/(export|annotate|search)/--|/exports/.*/fields/|(/api/annotate|/api/images/\{\})/parameters/query "
    r"|/members/(annotate|proposals|search|search_text|similar)/parameters/)"
    r"(top|min.precision)/default (was \S+, and is None|is gone)$"
)
# What the taught store's answers derive from probabilities. Other tests look at the first three.
FROM_PROBABILITIES = "|".join(
    [
        "/current proposals/rows$",
        "/search [^/]*/#/score$",
        "/POST /api/checks/accept/body/recorded$|^/export/rows/#/(source|score)$",
        "^/audit/.*/basis$",  # The audit now knows the lessons.
        "--per-image/rows/#/(tags|scores|probabilities)$",
        "order=likely/body/(more|total|unlikely|results)$",
        "/(thresholds|line|statement|probability_statement|settled)$",
    ]
)
first_release_only = pytest.mark.parametrize("release", [FIRST_RELEASE], indirect=True)
later_releases_only = pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
KILLED_RUN = """
import os, signal, sys
from tagprop import Settings
from tagprop.cluster.observer import Observer
from tagprop.jobs import opening, pipeline
from tagprop.store.artifacts.votes import Votes

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

class Killing(Observer):
    def stage(self, name):
        if name == sys.argv[3]:
            die()

if sys.argv[3] == "conversion":  # With the catalog converted, and half of the first shard of votes.
    Votes.write_zone_map = die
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


def write_photos_to_teach(images):
    """Half have no tags, so that there is enough to check. Some have a date, and two have a copy."""
    (images / "copies").mkdir(parents=True)
    for seed in range(IMAGES):
        (picture, tags), path, exif = draw_scene(seed), images / f"{seed:03}.jpg", Image.Exif()
        if seed < 12:
            taken = f"2019:{seed + 1:02}:15 12:00:00"
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        picture.save(path, quality=90, exif=exif, xmp=sidecar(dc=tags) if seed % 10 == 0 else b"")
        if seed % 10 in (2, 4, 6, 8):
            branches = [f"Sky|{tags[0]}", *tags[1:]]
            path.with_name(f"{path.name}.xmp").write_bytes(sidecar(dc=tags, lr=branches))
    shutil.copy(images / "031.jpg", images / "copies")
    Image.open(images / "032.jpg").save(images / "copies/032.jpg", quality=80)


def write_deep_grey(collection):
    """One dark picture with 8 and with 16 bits. The first release read the latter four times too bright."""
    dark = np.asarray(draw_scene(0)[0].convert("L")) // 4
    Image.fromarray(dark).save(collection.images / "8.png")
    Image.fromarray(dark.astype(np.uint16) * 257).save(collection.images / "16.png")
    collection.save_table()


def write_collections(folder):
    exact, approximate, vectors = (Collection(folder / name).populate(IMAGES) for name in STORES)
    write_keywords(exact)
    (exact.images / "broken.jpg").write_bytes(b"not a picture")
    approximate.save_table()
    vectors.save_table()
    write_vectors(folder / "vectors", list(vectors.rows))
    shutil.rmtree(vectors.images)
    Collection(folder / UNFINISHED).populate(12).save_table()
    draw_scene(1000)[0].save(folder / "newcomer.jpg", quality=90)


def write_with(commit, base):
    folder, packages, names = base / "collections", install(commit, base), public_names(commit)
    write_collections(folder)
    if commit == FIRST_RELEASE:
        write_deep_grey(Collection(folder / DEEP_GREY).populate(10))
    else:
        write_photos_to_teach(folder / TAUGHT / "images")
    found = probe(folder, "--write", "--names", *names, packages=packages)
    restore(folder)
    assert len(found["modules"]) == 2, "the driver and its worker"
    for files in found["modules"].values():
        assert files and all(Path(file).is_relative_to(packages) for file in files), files
    return SimpleNamespace(commit=commit, folder=folder, packages=packages, names=names, found=found)


def probe_today(release, client):
    try:
        found = probe(release.folder, "--scheduler", client.scheduler.address, "--names", *release.names)
    finally:
        restore(release.folder)
    for files in found["modules"].values():
        assert tagprop.__file__ in files
        assert not any(Path(file).is_relative_to(release.packages) for file in files)
    return found


@pytest.fixture(scope="session")
def releases(tmp_path_factory, dask_client):
    """Each release writes once and is probed once, in whatever order the tests ask for them."""
    written = cache(lambda commit: write_with(commit, tmp_path_factory.mktemp(f"release-{commit}")))
    return SimpleNamespace(
        written=written, probed=cache(lambda commit: probe_today(written(commit), dask_client))
    )


@pytest.fixture(params=RELEASES)
def release(request, releases):
    """A release, the folder of all that it wrote, and what the probe found under it."""
    return releases.written(request.param)


@pytest.fixture
def today(release, releases):
    """What the probe finds under today's code, in the release's stores."""
    return releases.probed(release.commit)


@pytest.fixture(params=STORES)
def released_collection(request, release):
    """The folder of one of the release's collections, which is put back after the test."""
    yield release.folder / request.param
    restore(release.folder)


def run_again(collection, client):
    return tagprop.run(tagprop.Settings(store=collection / "store"), client)


def log_of(store):
    return [
        json.loads(line) for line in in_process("decisions", "--store", store, "--export", "-").splitlines()
    ]


def answered_in(found):
    """The tags whose probabilities a store's answers move."""
    return {
        entry["tag"] for entry in found["exports"]["decisions"] if entry["action"] in ("accept", "reject")
    }


def by_pair(rows):
    return {(row["path"], row["tag"]): row for row in rows}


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


@later_releases_only
def test_the_release_stored_lessons_checks_renames_and_every_record_of_a_sidecar(release):
    taught = release.found[TAUGHT]
    python, log = taught["python"], taught["exports"]["decisions"]
    assert {"ask", "define", "rename", "undo", "follow"} <= {entry["action"] for entry in log}
    assert any(entry.get("bulk") for entry in log) and any(entry.get("merges") for entry in log)
    assert {question["basis"] for tag in LESSONS for question in python[f"questions {tag}"]} == {"answers"}
    assert python["status"]["checks"]["answered"] >= 40 and python["status"]["checks"]["waiting"] >= 8
    assert set(RENAMED) <= set(python["vocabulary"])
    assert not {"cactus", *RENAMED.values()} & set(python["vocabulary"])
    assert {"identical", "alike"} <= {group["kind"] for group in python["duplicates"]}
    assert [hit["path"] for hit in python["by date"]] == ["002.jpg", "003.jpg", "004.jpg", "005.jpg"]
    written = "".join(sidecars(release.folder / TAUGHT / "images").values())
    records = {"Proposed", "Accepted", "Carried", "Mirrored", "Deleted", "Seeded"}
    assert set(re.findall(r"<tagprop:(\w+)", written)) == records


def test_the_probe_asked_every_json_command_and_every_route_of_the_api(release):
    interface, exact = release.found["interface"], release.found["exact"]
    questions = list(exact["commands"])
    replies = exact["web"] | {"POST /api/decisions": exact["changes"]["decide"]["reply"]}
    if taught := release.found.get(TAUGHT):
        questions += [*taught["commands"], *taught["next run"]["commands"]]
        replies |= taught["web"] | taught["decisions"]["replies"]
    with_json = {name for name, flags in interface["commands"].items() if "--json" in flags}
    assert with_json == {question.split()[0] for question in questions}
    answered = {
        re.sub(r"[0-9a-f]{16,}", "{}", request.partition("?")[0])
        for request, reply in replies.items()
        if reply["status"] == 200
    }
    assert set(interface["routes"]) <= answered
    assert list(interface["python"]) == release.names
    assert {f"tagprop.{name}" for name in ("TagProp", "synthetic.draw_scene")} <= set(release.names)


@pytest.mark.parametrize("part", ["commands", "settings", "routes", "python"])
def test_the_released_interface_is_kept(release, today, part):
    assert release.found["interface"][part]
    found = incompatibilities(release.found["interface"][part], today["interface"][part])
    assert [
        text for text in found if text != FORMAT_BY_ENDING and not ENDS_WITH_THE_LIKELY.search(text)
    ] == []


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
    # The audit now raises a copy's tags as all else does, and only the store of vectors has copies.
    derived = ["queue=missing/body/total$", *["/audit.*/probability$"] * (store == "vectors")]
    # With approximate search, a file of the collection now gets its stored scores.
    derived += [r"/annotate .*/019\.jpg$"] * (store == "approximate")
    intended = Recalibration(
        answered_in(release.found[store]), "/audit|queue=missing", derived="|".join(derived)
    )
    assert intended.differences(released, today[store][kind]) == []


@pytest.mark.parametrize("store", ["exact", "approximate"])
def test_a_tags_answers_shift_all_its_probabilities_alike_and_by_little(release, today, store):
    released, current = (
        by_pair(found[store]["exports"]["export --top all --include-tagged"]["rows"])
        for found in (release.found, today)
    )
    for tag in answered_in(release.found[store]):
        shifts = [
            logit(current[pair]["probability"]) - logit(row["probability"])
            for pair, row in released.items()
            if pair[1] == tag and 0.001 < row["probability"] < 0.9
        ]
        assert np.ptp(shifts) < 1e-4 and abs(shifts[0]) < 1


@later_releases_only
@pytest.mark.parametrize("kind", TAUGHT_ANSWERS)
def test_a_taught_store_gives_the_same_answers(release, today, kind):
    released = release.found[TAUGHT]
    reordered = "/(audit|search|questions|annotate|proposals|export|GET /api/questions|GET /api/images/)"
    # The status now lists the tags that were taught since the run.
    reordered, derived = rf"^{reordered}(?!.*/#)|^/status/tags$", f"{FROM_PROBABILITIES}|^/status/words$"
    tags = set(released["python"]["vocabulary"]) | {"shore", "winter"}
    intended = Recalibration(tags, reordered, {*LESSONS, "favourite", "shore", "winter"}, derived)
    assert intended.differences(released[kind], today[TAUGHT][kind]) == []


@later_releases_only
@pytest.mark.parametrize("kind", ["python", "next run"])
def test_every_decision_stands_and_the_lessons_rank_as_they_did(release, today, kind):
    released, current = (by_pair(found[TAUGHT][kind]["proposals"]) for found in (release.found, today))
    assert {pair: row["source"] for pair, row in current.items()} == {
        pair: row["source"] for pair, row in released.items()
    }
    for tag in LESSONS:
        pairs = [pair for pair, row in released.items() if pair[1] == tag and row["source"] == "proposed"]
        before, after = ([rows[pair]["probability"] for pair in pairs] for rows in (released, current))
        assert spearmanr(before, after).statistic > 0.8


@later_releases_only
def test_the_pages_steps_lead_to_the_same_accepted_tags_but_for_a_few_in_bulk(release, today):
    released, current = (found[TAUGHT]["decisions"] for found in (release.found, today))
    before, after = (
        {pair for pair, row in by_pair(found["export"]["rows"]).items() if row["source"] == "owner"}
        for found in (released, current)
    )
    n_before, n_after = (
        found["replies"]["POST /api/checks/accept"]["body"]["recorded"] for found in (released, current)
    )
    assert len(after) - n_after == len(before) - n_before
    assert len(before ^ after) < n_before / 2 and not any(tag == "favourite" for _, tag in before ^ after)


@later_releases_only
def test_the_releases_current_proposals_give_way_to_the_likely_tags(release, today):
    found, released = today[TAUGHT]["python"], release.found[TAUGHT]["python"]["current proposals"]
    current, everything = by_pair(found["current proposals"]["rows"]), by_pair(found["proposals"])
    paths = {row["path"] for row in released["rows"] if row["source"] == "proposed"}
    likely = {pair for pair, row in everything.items() if pair[0] in paths and row["probability"] >= 0.5}
    assert {pair for pair in current if pair[0] in paths} == likely != set()
    assert list(found["current proposals"]["columns"])[: len(released["columns"])] == list(
        released["columns"]
    )


@later_releases_only
def test_no_taught_image_gains_or_loses_tags(release, today):
    assert today[TAUGHT]["commands"]["tags"] == release.found[TAUGHT]["commands"]["tags"]


@later_releases_only
def test_the_taught_sidecars_change_only_in_a_few_proposals_and_are_undone_as_before(release, today):
    written, released = sidecars(release.folder / TAUGHT / "images"), release.found[TAUGHT]["sidecars"]
    current = today[TAUGHT]["sidecars"]["export"]
    changed = [name for name in written if current[name] != written[name]]
    assert current.keys() == written.keys() and len(changed) < len(written) / 4
    for name in changed:
        before, after = (
            sidecar_edits.shown_keywords(Packet(texts[name].encode())) for texts in (written, current)
        )
        assert before != after and all(map(is_proposal, before ^ after))
    assert today[TAUGHT]["sidecars"]["undo"] == released["undo"] != written


@first_release_only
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
    intended = Recalibration(answered_in(release.found[store]))
    assert intended.differences(released["export"], current["export"]) == []
    assert current["version"] == release.found[store]["python"]["version"] + 1
    assert "is whole" in current["verify"]


@pytest.mark.parametrize("store", STORES)
def test_a_released_log_takes_new_decisions(release, today, store):
    released, current = (found[store]["changes"]["decide"] for found in (release.found, today))
    intended = Recalibration(answered_in(release.found[store]) | {"day"})
    assert intended.differences(released, current) == []
    assert current["entries"] == len(release.found[store]["exports"]["decisions"]) + 1


@first_release_only
def test_an_export_adds_to_the_released_sidecars_only_the_metadata_that_they_hid(release, today):
    written, current = sidecars(release.folder / "exact/images"), today["exact"]["changes"]["export images"]
    hiding = {name for name, text in written.items() if "Carried" in text}
    assert written.keys() == current.keys() and hiding
    assert {name for name in written if current[name] != written[name]} == hiding | {DONE_SIDECAR}
    for name in hiding:
        before, after = (Packet(texts[name].encode()) for texts in (written, current))
        assert after.items("xmp:Rating") == ["3"] and not before.has("xmp:Rating")
        assert after.properties() | before.properties() == after.properties()


@later_releases_only
def test_an_export_takes_only_a_done_images_proposals_out_of_the_released_sidecars(release, today):
    written, current = sidecars(release.folder / "exact/images"), today["exact"]["changes"]["export images"]
    assert written.keys() == current.keys()
    assert {name for name in written if current[name] != written[name]} == {DONE_SIDECAR}
    assert Packet(current[DONE_SIDECAR].encode()).items("lr:hierarchicalSubject") == ["Land|Ground|snow"]


def test_an_export_adds_to_a_released_tree_only_the_record_of_revisions(release, today):
    written, current = sidecars(release.folder / "exact/tree"), today["exact"]["changes"]["export tree"]
    assert written and written.keys() == current.keys()
    for name in written:
        before, after = (Packet(texts[name].encode()) for texts in (written, current))
        after.clear("tagprop:Written")
        assert after.properties() == before.properties()


def test_the_default_export_takes_only_unlikely_proposals_out_of_the_released_sidecars(release):
    images, store = (release.folder / "exact" / name for name in ("images", "store"))

    def proposed():
        return {
            (name.partition(".")[0], text.rpartition("|")[2])
            for name, content in sidecars(images).items()
            for text in filter(is_proposal, sidecar_edits.shown_keywords(Packet(content.encode())))
        }

    def reaching(threshold):
        rows = tagprop.StoredCollection(store).proposals(include_tagged=True, min_precision=threshold)
        return {(row["path"].partition(".")[0], row["tag"]) for row in rows.to_pylist() if row["rank"]}

    try:
        before, tags, log = proposed(), tags_in(images), log_of(store)
        in_process("export", "--store", store, "--format", "xmp", "--include-tagged")
        assert proposed() == reaching(0.5) | (before & reaching(0.45)) and before - proposed()
        assert tags_in(images) == tags and log_of(store) == log
    finally:
        restore(release.folder)


def test_a_proposal_that_is_deleted_from_a_released_sidecar_is_rejected(release, client):
    collection = release.folder / "exact"
    file, n_before = collection / "images/059.jpg.xmp", len(release.found["exact"]["exports"]["decisions"])
    try:
        text = file.read_text("utf-8")
        tag = re.findall(r"TagProp\|Land\|Ground\|(\w+)", text)[0]
        file.write_text(re.sub(rf"<rdf:li>TagProp.Land.Ground.{tag}</rdf:li>", "", text), "utf-8")
        run_again(collection, client)
        added = log_of(collection / "store")[n_before:]
        assert [(entry["action"], entry["path"], entry["tag"]) for entry in added] == [
            ("reject", "059.jpg", tag)
        ]
    finally:
        restore(release.folder)


@first_release_only
def test_a_run_describes_again_the_deep_grey_file_that_the_release_misread(release, client):
    def are_alike(stored):
        histograms = stored.descriptor("rgb").compute(scheduler="sync")
        return np.array_equal(*(histograms[stored.paths.index(name)] for name in ("8.png", "16.png")))

    collection = release.folder / DEEP_GREY
    try:
        assert not are_alike(tagprop.StoredCollection(collection / "store"))
        stored = run_again(collection, client)
        assert are_alike(stored) and stored.status()["last_run"]["described"] == 1
    finally:
        restore(release.folder)


@pytest.mark.parametrize("tree", ["images", "tree"])
def test_an_undo_gives_what_the_releases_gives(release, today, tree):
    released, current = (found["exact"]["changes"][f"undo {tree}"] for found in (release.found, today))
    assert current == released != sidecars(release.folder / "exact" / tree)


def test_a_new_run_describes_nothing_and_keeps_the_papers_scores(release, released_collection, client):
    """Only `sigma-kernel` is fitted again, to learn from the facts. After that there is nothing to do."""
    store = released_collection / "store"
    is_refitted = released_collection.name == "approximate"
    before = scores(store)
    stored = run_again(released_collection, client)
    expected = {
        "read": n_skipped(released_collection),
        "described": 0,
        "trained": is_refitted,
    }
    assert differences(expected, stored.status()["last_run"]) == []
    assert stored.vocabulary == release.found[released_collection.name]["python"]["vocabulary"]
    assert differences(release.found[released_collection.name]["exports"]["decisions"], log_of(store)) == []
    assert scores(store).keys() == before.keys()
    if not is_refitted:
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


@first_release_only
@pytest.mark.parametrize("stage", ["conversion", "neighbours", "publish"])
def test_a_run_that_is_killed_leaves_the_released_format_and_the_next_moves_on(release, dask_client, stage):
    collection = release.folder / "exact"
    store, before = collection / "store", scores(collection / "store")
    try:
        draw_scene(IMAGES)[0].save(collection / "images" / f"{IMAGES:03}.jpg", quality=90)
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_RUN, store, dask_client.scheduler.address, stage]
        )
        assert killed.returncode == -signal.SIGKILL
        assert set(formats_of(store)) == {1}
        assert_same_scores(scores(store), before, 0)
        snapshot = run_again(collection, dask_client)._snapshot
        assert formats_of(store)[-1] == 3 and not upkeep.verify_version(snapshot)
        assert not upkeep.verify_version(snapshot.parent)
        assert_same_scores({key: score for key, score in scores(store).items() if key in before}, before)
    finally:
        restore(release.folder)


@pytest.fixture
def nights(release):
    """The store after several nights, and the release's results by version."""
    yield release.folder / NIGHTS / "store", dict(enumerate(release.found[NIGHTS], 1))
    restore(release.folder)


def run_a_night(store, numbers, client):
    release_nights.write_night(store.parent, numbers)
    return run_again(store.parent, client).status()["last_run"]


def test_a_store_after_several_nights_gives_the_same_results_and_so_do_its_earlier_versions(release, nights):
    store, results = nights
    seals = [json.loads(path.read_text()) for path in store.glob("pieces/votes-*/piece.json")]
    assert (
        any(seal["content"]["summary"].get("borrowed") for seal in seals) or release.commit == FIRST_RELEASE
    )
    assert differences(results[4], release_nights.results_of(store)) == []
    assert len(Snapshot.published(str(store))[Folds].ids.whole()) == results[4]["measures"]["near_duplicates"]
    for version in (3, 2):
        in_process("rollback", "--store", store, "--to", version)
        assert differences(results[version], release_nights.results_of(store)) == []
    assert formats_of(store)[-2:] == [3, 3] and "is whole" in in_process("verify", "--store", store)


def test_reading_commands_leave_every_file_of_a_released_store_as_it_is(release):
    store, before = release.folder / "exact/store", contents(release.folder)
    commands = ["status", "health", "verify", "search sea", "audit", "explain 009.jpg sea", "evaluate"]
    commands += ["export", "export --since 1", "duplicates", f"annotate {release.folder / 'newcomer.jpg'}"]
    for command in commands:
        in_process(*command.split(), "--store", store)
        assert contents(release.folder) == before, command


@later_releases_only
def test_a_reader_says_once_that_it_converts_and_leaves_nothing_behind(nights, tmp_path):
    store, _ = nights
    result = cli("export", "--store", store, "--since", 3, env={"TMPDIR": str(tmp_path)})
    assert result.stderr.count("older format") == 1 and result.stdout.startswith("path,")
    assert not list(tmp_path.rglob("piece.json"))


@later_releases_only
def test_a_released_store_is_read_at_a_url(nights):
    (store, results), memory = nights, fsspec.filesystem("memory")
    memory.put(str(store), "/released/store", recursive=True)
    try:
        files = memory.find("/released")
        assert differences(results[4], release_nights.results_of("memory://released/store")) == []
        assert memory.find("/released") == files
    finally:
        memory.rm("/released", recursive=True)


def test_the_next_nights_keep_what_each_kept_version_needs_and_then_nothing_old(nights, client):
    store, results = nights
    opened_before, numbers = tagprop.StoredCollection(store), release_nights.NIGHTS[-1]
    assert run_a_night(store, [*numbers, 401], client)["described"] == 1
    assert differences(results[4]["measures"], opened_before.measures()) == []
    assert opened_before.search(["tag 1"], top=3)
    for version in (4, 3):
        in_process("rollback", "--store", store, "--to", version)
        assert differences(results[version], release_nights.results_of(store)) == []
    for number in (402, 403, 405):
        run_a_night(store, [*numbers, number], client)
    kinds = {path.name.partition("-")[0] for path in (store / "pieces").iterdir()}
    assert set(formats_of(store)) == {3} and kinds.isdisjoint(["segment", "cells"])
    assert "is whole" in in_process("verify", "--store", store)


@pytest.mark.parametrize("field", ["votes", "catalog"])
def test_damage_in_a_released_store_is_found_and_mended_without_describing(nights, client, field):
    store, results = nights
    manifest = json.loads((store / "versions/000004/manifest.json").read_text())["content"]
    seal = store / "pieces" / manifest[field] / "piece.json"
    seal.write_bytes(b"")
    assert differences(results[3], release_nights.results_of(store)) == []
    assert manifest[field] in ending("verify", "--store", store, status=1).stdout
    assert run_again(store.parent, client).status()["last_run"]["described"] == 0
    assert "is whole" in in_process("verify", "--store", store)
    assert by_pair(release_nights.results_of(store)["rows"]).keys() == by_pair(results[4]["rows"]).keys()


def test_what_a_releases_unfinished_first_run_described_is_kept(release, client):
    collection = Collection(release.folder / UNFINISHED)
    try:
        assert (collection.store / "draft.json").exists() and not formats_of(collection.store)
        given = {"images": collection.images, "tags": collection.table, "descriptors": "rgb"}
        status = tagprop.run(tagprop.Settings(store=collection.store, **given), client).status()
        assert (status["images"], status["last_run"]["described"]) == (12, 0)
    finally:
        restore(release.folder)


def test_a_worker_with_the_release_is_refused(release, tmp_path):
    images = release.folder / "exact/images"
    with (
        LocalCluster(n_workers=0, **ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        worker = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        worker += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--nthreads", 1]
        refusal = rf"Worker .* has TagProp version [\d.]+, and needs {re.escape(tagprop.__version__)}"
        with (
            running(worker, tmp_path / "worker.log", {"PYTHONPATH": str(release.packages)}, tmp_path),
            pytest.raises(tagprop.InputError, match=refusal),
        ):
            tagprop.run(tagprop.Settings(images=images, store=tmp_path / "store"), client)


@pytest.mark.parametrize("name", CASES)
def test_a_pickled_estimator_predicts_refits_and_clones(release, name):
    model, X_new = pickle.loads((release.folder / f"{name}.pickle").read_bytes())
    released, case = release.found["estimators"][name], CASES[name]
    assert type(model) is tagprop.TagProp and type(X_new) is type(case.X_new)
    assert differences(released, behaviour(model, X_new)) == []
    assert differences(released, behaviour(pickle.loads(pickle.dumps(model)), X_new)) == []
    assert differences(released, behaviour(clone(model).fit(case.X, case.y), X_new)) == []
    assert differences(released, behaviour(model.fit(case.X, case.y), X_new)) == []
