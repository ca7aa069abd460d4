"""Regions, films and faces through whole runs, with a small SigLIP of random weights."""

import json
import shutil

import cv2
import numpy as np
import pytest
import zarr
from PIL import Image
from small_face_model import write_face_models

import tagprop
from benchmarks.faces import write_scenes
from benchmarks.footage import shots, write_film
from helpers import Collection, contents, ending, in_process, scores
from small_siglip import write_siglip
from tagprop.features.faces import models
from tagprop.scoring.faces.known import stored_faces
from tagprop.sources.decoding import films, limits
from tagprop.store.manifest import CROPS, FACES, FRAMES, REGIONS
from tagprop.synthetic import draw_scene


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    """Sixty images and a film, whose second scene is a tagged image."""
    collection = Collection(tmp_path_factory.mktemp("items"), client).populate(60)
    stills = [(draw_scene(seed)[0], seconds) for seed, seconds in ((100, 4), (0, 3), (101, 4))]
    write_film(collection.images / "film.mp4", shots(stills, draw_scene(0)[0].size))
    collection.run(descriptors=f"fast:{write_siglip(collection.folder / 'small')}", block_size=16)
    return collection


def rows_by_path(collection, kind):
    snapshot = collection.snapshot
    ids = snapshot.catalog.select("SELECT id FROM images")
    return dict(zip(snapshot.catalog.first_paths(ids), snapshot.descriptors().read(ids, kind), strict=True))


def test_a_stored_image_and_the_same_file_from_outside_get_the_same_boxes(things, tmp_path):
    for name in ("009.jpg", "film.mp4"):
        # A byte at the end makes it another file with the same pixels.
        (outside := tmp_path / name).write_bytes((things.images / name).read_bytes() + b"\0")
        [stored], [new] = (
            things.stored.annotate([path], top=3).values() for path in (things.images / name, outside)
        )
        for one, other in zip(stored, new, strict=True):
            assert (one["tag"], one["box"], one.get("time")) == (
                other["tag"],
                other["box"],
                other.get("time"),
            )
            assert one["score"] == pytest.approx(other["score"], abs=1e-4) and ("time" in one) == (
                name == "film.mp4"
            )
            assert 0 <= one["box"][0] < one["box"][2] <= 1 and 0 <= one["box"][1] < one["box"][3] <= 1


def test_a_search_and_an_explanation_agree_on_a_films_time(things):
    for tag in things.stored.vocabulary[:3]:
        hits = {hit["path"]: hit for hit in things.stored.search([tag], top=100)}
        found = json.loads(in_process("explain", "film.mp4", tag, "--json", "--store", things.store))
        assert hits.pop("film.mp4")["time"] == found["time"] and not any(
            "time" in hit for hit in hits.values()
        )
    assert "film.mp4 at 0:" in in_process("search", "--text", "boat", "--top", 100, "--store", things.store)
    assert all(group["kind"] == "similar" for group in things.stored.duplicates())


def test_a_store_without_regions_gains_them_after_saying_the_cost(things, capsys):
    with_regions, before = scores(things.store), rows_by_path(things, REGIONS)
    things.run(detail="low", grace_hours=0, keep_versions=2)
    assert things.stored.explain("009.jpg", things.stored.vocabulary[0])["box"] is None
    things.run(detail="low", neighbours=19)  # The last version with regions goes.
    capsys.readouterr()
    record = things.run(detail="normal", neighbours=10, allow_worse=True)
    assert (
        "to find their regions: 61. That takes roughly"
        in " ".join(record.get("notes", [])) + capsys.readouterr().err
    )
    assert rows_by_path(things, REGIONS) == before and scores(things.store) == pytest.approx(
        with_regions, abs=1e-5
    )
    assert things.run()["outcome"] == "unchanged"


def test_crops_are_added_alone_and_items_follow_their_images_through_an_index(things, tmp_path):
    things.images, things.rows = shutil.copytree(things.images, tmp_path / "images"), dict(things.rows)
    before = {kind: rows_by_path(things, kind) for kind in (REGIONS, FRAMES)}
    for name in things.names("test") + things.names("train")[:14]:
        things.delete(name)
    things.populate(40, first=60).run(detail="high", search="approximate", allow_loss=True, allow_worse=True)
    for kind, rows in before.items():
        after = rows_by_path(things, kind)
        assert all(rows[path] == after[path] for path in rows.keys() & after.keys()) and after["film.mp4"]
    assert [path for path, row in rows_by_path(things, CROPS).items() if not row] == ["film.mp4"]
    assert not things.stored.verify()
    folder = next(things.store.glob(f"pieces/descriptors-*/{CROPS}"))
    assert isinstance(zarr.open_array(folder)[:][0], bytes)


def test_the_boxes_of_a_coco_export_are_those_explained_and_read_back_as_a_table(things, tmp_path):
    in_process(
        "export", "--store", things.store, "--format", "coco", "--top", 2, "--out", out := tmp_path / "c.json"
    )
    document = json.loads(out.read_text())
    images = {image["id"]: image for image in document["images"]}
    tags = {category["id"]: category["name"] for category in document["categories"]}
    assert len(document["annotations"]) == 2 * len(images) == 2 * 18
    for annotation in document["annotations"]:
        image, (x, y, width, height) = images[annotation["image_id"]], annotation["bbox"]
        assert Image.open(things.images / image["file_name"]).size == (
            size := (image["width"], image["height"])
        )
        box = things.stored.explain(image["file_name"], tags[annotation["category_id"]])["box"]
        assert np.divide([x, y, x + width, y + height], size * 2) == pytest.approx(box, abs=0.002)
    assert (
        sum(map(len, json.loads(in_process("tags", things.images, "--tags", out, "--json")).values())) == 36
    )


def test_films_are_counted_without_the_extra_and_come_with_it_whatever_their_size(collection, monkeypatch):
    for number in range(2):
        stills = [(draw_scene(seed + 10 * number)[0], 1) for seed in range(100, 110)]
        write_film(collection.images / f"{number}.mp4", shots(stills, (320, 240)), key_interval=1)
    (collection.images / "cut.mov").write_bytes((collection.images / "0.mp4").read_bytes()[:9000])
    monkeypatch.setattr(limits, "MAX_BYTES", (collection.images / "0.mp4").stat().st_size // 2)
    with monkeypatch.context() as patch:
        patch.setattr(films, "find_spec", lambda name: None)
        [warning] = collection.run()["warnings"]
    assert "left out: 3" in warning and ".[films]" in warning
    assert collection.run()["described"] == 2
    [skipped] = collection.stored.status()["skipped"]
    assert skipped["path"] == "cut.mov" and "cut off" in skipped["reason"]

    before = contents(collection.images)
    collection.stored.decide([("0.mp4", "holiday", "accept")])
    in_process("export", "--store", collection.store, "--format", "xmp")
    assert b"holiday" in (collection.images / "0.mp4.xmp").read_bytes()
    in_process("export", "--store", collection.store, "--format", "xmp", "--undo")
    assert contents(collection.images) == before


@pytest.fixture
def face_models(tmp_path, shared):
    return write_face_models(tmp_path / "models", shared)


def test_faces_are_found_only_when_asked_for_aligned_as_opencv_does_and_forgotten(
    things, face_models, tmp_path
):
    things.images = shutil.copytree(things.images, tmp_path / "images")
    boxes = write_scenes(things.images, {"two.png": ["0000.jpg", "0001.jpg"]})["two.png"]
    assert not things.snapshot.manifest.item(FACES)
    assert "no faces" in str(ending("faces", "--store", things.store, status=2).exception)
    things.run(faces=face_models, allow_worse=True)
    faces = stored_faces(things.snapshot, np.array([things.snapshot.catalog.ids_at(["two.png"])["two.png"]]))
    centres = faces.records["box"].reshape(-1, 2, 2).mean(axis=1)
    np.testing.assert_allclose(
        sorted(centres.tolist()), sorted(np.reshape(boxes, (-1, 2, 2)).mean(axis=1).tolist()), atol=0.03
    )

    files, bgr = models.face_files(str(face_models)), cv2.imread(str(things.images / "two.png"))
    theirs = cv2.FaceRecognizerSF.create(str(files.face_model), "")
    for face in cv2.FaceDetectorYN.create(str(files.detector), "", (1024, 704), 0.8).detect(
        cv2.copyMakeBorder(bgr, 0, 37, 0, 24, 0)
    )[1]:
        expected = theirs.feature(theirs.alignCrop(bgr, face)).ravel()
        assert max(np.corrcoef(expected, vector)[0, 1] for vector in faces.records["vector"]) > 0.9

    def files_with_the_face():
        stored = (path for path in things.store.glob(f"pieces/*/{FACES}*") if path.is_dir())
        return [*stored, *things.store.glob("pieces/people-*")]

    assert len(files_with_the_face()) >= 2
    forgotten = things.stored.forget_faces()
    assert (
        not files_with_the_face()
        and not forgotten.verify()
        and forgotten.search([forgotten.vocabulary[0]], top=3)
    )
    assert things.run()["outcome"] == "published" and not files_with_the_face()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda folder: next(folder.glob("yunet*")).unlink(), "has pixels.onnx"),
        (lambda folder: (folder / "pixels.onnx").write_text("<html>"), "pixels.onnx cannot be run"),
        (
            lambda folder: shutil.move(folder / "pixels.onnx", next(folder.glob("yunet*"))),
            "as a YuNet face detector",
        ),
        (lambda folder: (folder / "pixels.onnx").unlink(), "a detector alone"),
    ],
)
def test_face_models_that_cannot_serve_are_refused_by_name(collection, face_models, change, cause):
    change(face_models)
    with pytest.raises(tagprop.InputError, match=cause):
        collection.run(faces=face_models, variant="sigma-kernel")
