"""The default output is every tag that is probably right. Expectations come from the table of all tags."""

import json
import shutil
from collections import defaultdict

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from typer.testing import CliRunner

from helpers import Collection, contents, identity, in_process
from tagprop import InputError, Settings, StoredCollection
from tagprop.export import sidecar_edits
from tagprop.export.selection import Candidate, select
from tagprop.sources.xmp.keywords import Keywords
from tagprop.sources.xmp.packets import LIGHTROOM, Packet
from tagprop.synthetic import draw_scene
from tagprop_flows.cli import app

DATED, COPY = "dated.jpg", "copy.jpg"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("likely"), client).populate(60)
    for seed in range(100, 140):
        collection.add(seed, tagged=False)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:06:03 14:05:09"
    draw_scene(200)[0].save(collection.images / DATED, exif=exif)
    shutil.copy(collection.images / DATED, collection.images / COPY)
    collection.run(exports=[{"out": collection.folder / "of-the-run.parquet"}])
    collection.everything = collection.stored.proposals("all").to_pylist()
    return collection


@pytest.fixture
def photos(scenes):
    """The same, for a test that writes sidecars."""
    yield scenes
    for path in scenes.images.glob("*.xmp"):
        path.unlink()


def tags_by_path(rows, threshold=0, top=None):
    found = defaultdict(list)
    for row in rows:
        if row["probability"] >= threshold:
            found[row["path"]].append(row["tag"])
    return {path: tags[:top] for path, tags in found.items()}


def export(collection, *flags):
    return in_process("export", "--store", collection.store, *flags)


def table(collection, *flags):
    return list(map(json.loads, export(collection, "--format", "jsonl", *flags).splitlines()))


def write_sidecars(collection, *flags):
    export(collection, "--format", "xmp", *flags)
    return {
        path.stem: [text.removeprefix("TagProp|") for text in Packet(path.read_bytes()).items(LIGHTROOM)]
        for path in collection.images.glob("*.xmp")
    }


def test_every_table_has_the_likely_tags_however_many_or_few(scenes):
    expected, default = tags_by_path(scenes.everything, 0.5), table(scenes)
    assert tags_by_path(default) == expected and len(set(map(len, expected.values()))) > 2
    assert default == scenes.stored.proposals().to_pylist()
    assert default == pq.read_table(scenes.folder / "of-the-run.parquet").to_pylist()
    assert tags_by_path(pq.read_table(scenes.stored.proposals_path).to_pylist()) == expected
    assert {row["path"]: row["tags"] for row in table(scenes, "--per-image")} == expected


@pytest.mark.parametrize(
    ("options", "threshold", "top"),
    [
        ({}, 0.5, None),
        ({"top": 7}, 0, 7),
        ({"top": "all"}, 0, None),
        ({"min_precision": 0.02}, 0.02, None),
        ({"top": 2, "min_precision": 0.8}, 0.8, 2),
    ],
)
def test_the_options_mean_the_same_in_a_table_and_in_annotate(scenes, options, threshold, top):
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    expected = tags_by_path(scenes.everything, threshold, top)
    assert tags_by_path(table(scenes, *flags)) == expected
    image = scenes.images / "100.jpg"
    annotated = json.loads(in_process("annotate", image, "--store", scenes.store, "--json", *flags))
    assert annotated == scenes.stored.annotate([image], **options)
    assert [proposal["tag"] for proposal in annotated[str(image)]] == expected.get(image.name, [])


@pytest.mark.parametrize("top", ["0", "-1", "some"])
def test_a_top_that_is_no_count_is_refused(scenes, top):
    for command in (["export"], ["annotate", scenes.images / DATED]):
        with pytest.raises(InputError, match="positive number or 'all'"):
            in_process(*command, "--store", scenes.store, "--top", top)


def test_a_row_names_its_basis_content_and_date_after_the_earlier_columns(scenes):
    basis = scenes.stored.explain(DATED, "sea")["basis"]
    for row in table(scenes, "--top", 1):
        assert (row["basis"], row["sha256"]) == (basis, identity(scenes.images / row["path"]))
        assert row["taken"] == ("2019-06-03T14:05:09" if row["path"] in (DATED, COPY) else None)
    headers = {
        "": "path,tag,score,rank,probability,source,basis,sha256,taken",
        "--since 1": "path,tag,score,rank,probability,source,change,basis,sha256,taken",
        "--per-image": "path,tags,scores,probabilities,sources,bases,sha256,taken",
        "--per-image --since 1": "path,tags,scores,probabilities,sources,change,bases,sha256,taken",
    }
    assert {flags: export(scenes, *flags.split()).splitlines()[0] for flags in headers} == headers


@pytest.mark.parametrize("kind", ["csv", "xmp", "exiftool"])
def test_an_empty_export_says_why_and_what_would_help(photos, kind):
    def said(*flags):
        result = CliRunner().invoke(app, ["export", "--store", str(photos.store), "--format", kind, *flags])
        assert result.exit_code == 0
        return result.stderr

    assert all(text in said("--min-precision", "1") for text in ("probability of 1 ", "--descriptors fast"))
    assert not list(photos.images.glob("*.xmp")) and "No tag" not in said()


@pytest.mark.parametrize(
    ("flags", "threshold", "top"),
    [
        ("", 0.5, None),
        ("--top all", 0.5, None),
        ("--top 2", 0.5, 2),
        ("--top 1 --min-precision 0.9", 0.9, 1),
        ("--top 5 --min-precision 0", 0, 5),
    ],
)
def test_in_sidecars_top_only_caps(photos, flags, threshold, top):
    assert write_sidecars(photos, *flags.split()) == tags_by_path(photos.everything, threshold, top)


def test_a_written_tag_stays_a_little_below_the_threshold_and_the_last_takes_its_sidecar_along(photos):
    before, everything = contents(photos.images), photos.everything
    write_sidecars(photos, "--min-precision", 0)
    assert write_sidecars(photos) == tags_by_path(everything, 0.45) != tags_by_path(everything, 0.5)
    written = contents(photos.images)
    write_sidecars(photos)
    assert contents(photos.images) == written
    kept = write_sidecars(photos, "--min-precision", 0.99)
    assert kept == tags_by_path(everything, 0.94) and kept.keys() < tags_by_path(everything, 0.45).keys()
    assert write_sidecars(photos, "--undo") == {} and contents(photos.images) == before


def test_a_broken_sidecar_fails_no_export_that_has_nothing_to_add_to_it(photos):
    best = max(row["probability"] for row in photos.everything if row["path"] == "100.jpg")
    (photos.images / "100.jpg.xmp").write_text("<broken")
    summary = export(photos, "--format", "xmp", "--min-precision", (best + min(best + 0.04, 1)) / 2, "--json")
    assert json.loads(summary)["skipped"] == []


def test_the_changes_bring_any_earlier_export_up_to_date_as_answers_move_the_threshold(scenes, tmp_path):
    stored = StoredCollection(
        shutil.copytree(scenes.store, tmp_path / "store"), Settings(decisions=tmp_path / "log")
    )
    unsure = sorted(scenes.everything, key=lambda row: abs(row["probability"] - 0.5))
    tag = unsure[0]["tag"]
    paths = [row["path"] for row in unsure if row["tag"] == tag]
    exports = [tags_by_path(stored.proposals().to_pylist())]
    for action, some in (("reject", paths[1:3]), ("accept", paths[1:3]), ("clear", paths[1:3])):
        stored.decide((path, tag, action) for path in some)
        exports.append(tags_by_path(stored.proposals().to_pylist()))
        changes = {row["path"]: row["tags"] for row in stored.proposals(since=1, per_image=True).to_pylist()}
        for earlier in exports:
            assert {path: tags for path, tags in (earlier | changes).items() if tags} == exports[-1]
        assert len(exports) > 2 or len(changes) < len(exports[0]) / 2
    unanswered = [{path: export[path] for path in export.keys() - paths[1:3]} for export in exports]
    assert any(export != unanswered[0] for export in unanswered)


def selected(packet, probabilities, top, threshold=0):
    """The probabilities come by rank."""
    candidates = [
        Candidate([tag], probability, probability >= threshold and rank < (top or len(probabilities)))
        for rank, (tag, probability) in enumerate(probabilities.items())
    ]
    return "".join(tag for [tag] in select(candidates, packet, top))


def sidecar_with(tags):
    sidecar_edits.propose(packet := Packet(), Keywords(), [[tag] for tag in tags])
    return packet


@pytest.mark.parametrize(
    ("probabilities", "top", "expected"),
    [
        ({"a": 0.6, "c": 0.25, "b": 0.2}, 2, "ab"),
        ({"a": 0.6, "c": 0.45, "b": 0.2}, 2, "ac"),
        ({"a": 0.6, "c": 0.25}, 2, "ac"),
        ({"a": 0.6, "c": 0.25, "b": 0.2}, 1, "a"),
        ({"a": 0.6, "c": 0.25, "b": 0.2, "d": 0.1}, 3, "acb"),
    ],
)
def test_under_a_cap_a_proposal_gives_way_only_to_a_clearly_better_one(probabilities, top, expected):
    assert selected(sidecar_with("ab"), probabilities, top) == expected


@pytest.mark.parametrize(
    ("probabilities", "top", "threshold", "expected"),
    [
        ({"b": 0.6, "c": 0.49}, None, 0.5, "b"),
        ({"b": 0.6, "c": 0.49}, 2, 0, "b"),
        ({"b": 0.6, "c": 0.55}, 2, 0, "bc"),
        ({"c": 0.7, "b": 0.46}, 2, 0.5, "cb"),
    ],
)
def test_an_answer_brings_in_no_unlikely_tag(probabilities, top, threshold, expected):
    (packet := sidecar_with("ab")).remove(LIGHTROOM, ["TagProp|a"])
    assert selected(packet, probabilities, top, threshold) == expected


@given(
    written=st.sets(st.sampled_from("abcdef")),
    probabilities=st.dictionaries(st.sampled_from("abcdef"), st.floats(0.45, 0.7)),
    top=st.none() | st.integers(1, 4),
)
def test_a_second_export_changes_nothing_and_no_unlikely_tag_is_new(written, probabilities, top):
    ranked = dict(sorted(probabilities.items(), key=lambda entry: -entry[1]))
    first = selected(sidecar_with(sorted(written)), ranked, top, 0.5)
    assert selected(sidecar_with(first), ranked, top, 0.5) == first
    eligible = {tag for tag in ranked if tag in written or ranked[tag] >= 0.5}
    assert set(first) <= eligible and len(first) == min(len(eligible), top or len(eligible))
