"""The scan's first steps without a store, as `tagprop tags`, `--dry-run` and the early check use them."""

import subprocess
import sys

import numpy as np
import pytest

from helpers import Collection, contents, sidecar
from tagprop import Settings
from tagprop.jobs.dry_run.estimate import estimate
from tagprop.jobs.scan.listing import TooManyFiles
from tagprop.jobs.scan.preview import open_preview, preview_tags


def test_a_listing_gives_up_past_its_limit(tmp_path):
    for number in range(3):
        (tmp_path / f"photos/{number}.jpg").parent.mkdir(exist_ok=True)
        (tmp_path / f"photos/{number}.jpg").touch()
    np.save(tmp_path / "v.npy", np.eye(3))
    (tmp_path / "v.txt").write_text("0\n1\n2")
    (tmp_path / "tags.csv").write_text("path,tags\n0,sea")
    vectors = {"v": {"file": tmp_path / "v.npy", "distance": "l2"}}
    for settings in (
        Settings(images=tmp_path / "photos"),
        Settings(vectors=vectors, tags=tmp_path / "tags.csv"),
    ):
        with open_preview(settings, max_files=3) as preview:
            assert preview.n_images == 3
        with pytest.raises(TooManyFiles), open_preview(settings, max_files=2):
            pass


def test_the_summary_counts_what_was_read_and_passed_over(tmp_path):
    collection = Collection(tmp_path).populate(10)
    collection.save_table()
    for name in ("000.jpg.xmp", "orphan.xmp"):
        (collection.images / name).write_bytes(sidecar(dc=["sea"]))
    (collection.images / "sound.wav").touch()
    assert preview_tags(Settings(images=collection.images)).summary == [
        "Images with keywords in a sidecar: 1 (000.jpg).",
        "Passed over, XMP, text and JSON files that match no image: 1 (orphan.xmp).",
        "Passed over, files of other kinds: 1 (sound.wav).",
    ]
    assert preview_tags(Settings(images=collection.images, tags=collection.table)).summary[:2] == [
        "Images with tags in the table: 9 (such as 000.jpg).",
        "Passed over, XMP, text and JSON files as the tags come from a table: 2 (such as 000.jpg.xmp).",
    ]


def test_the_tags_command_loads_neither_prefect_nor_dask(tmp_path):
    code = "import sys; from tagprop_flows.cli import app; app(sys.argv[1:], standalone_mode=False); "
    code += "sys.exit(bool({'prefect', 'dask', 'sklearn'} & set(sys.modules)))"
    images = Collection(tmp_path).populate(1).images
    subprocess.run([sys.executable, "-c", code, "tags", images], check=True, capture_output=True)


@pytest.mark.slow
def test_an_estimate_counts_as_the_run_did_and_changes_nothing(collection):
    collection.run(descriptors="rgb")
    collection.add(100, tagged=False)
    before, status = contents(collection.folder), collection.stored.status()
    found = estimate(Settings(store=collection.store))
    assert (found.sizes.n_images, found.new_images) == (status["images"] + 1, 1)
    assert found.sizes.n_references == status["training"]
    assert found.sizes.n_tags == len(collection.snapshot.catalog.vocabulary)
    assert contents(collection.folder) == before
