"""The floors of docs/explanation/inside.md, with `fast` on a part of each collection."""

import shutil

import pytest

from benchmarks import faces, regions
from benchmarks.inside import mean_precision, rows_of, run, write_table

pytestmark = pytest.mark.slow


def test_regions_find_small_things_by_their_names(shared, client, tmp_path):
    truth, _, tags = regions.objects()
    truth = dict(sorted(truth.items())[::5])
    (photos := tmp_path / "photos").mkdir()
    for path in truth:
        shutil.copy(regions.IMAGES / path, photos)
    (words := tmp_path / "words.txt").write_text("\n".join(tags))
    stored = run(tmp_path / "store", client, images=photos, vocabulary=words)
    with_regions = mean_precision(stored, truth, tags)
    assert regions.centres_on_things(stored, truth, tags) >= 45
    assert with_regions >= mean_precision(run(tmp_path / "store", client, detail="low"), truth, tags) + 3


def test_a_detector_alone_names_known_people_and_not_strangers(shared, client, tmp_path):
    rows = [row for row in rows_of("people/tags.csv") if row["tags"] < "p08"]
    known, strangers = [f"p0{number}" for number in range(4)], [f"p0{number}" for number in range(4, 8)]
    given = [row for row in rows if row["split"] == "train" and row["tags"] in known]
    faces.write_scenes(tmp_path / "scenes", {row["path"]: [row["path"]] for row in rows})
    table = write_table(tmp_path / "tags.csv", ((row["path"], [row["tags"]], "train") for row in given))
    stored = run(tmp_path / "store", client, images=tmp_path / "scenes", tags=table, faces=faces.DETECTOR)
    truth = {row["path"]: [row["tags"]] for row in rows if row not in given}
    named = faces.naming(stored, truth, strangers)
    assert mean_precision(stored, truth, known) >= 75
    assert named["strangers_named"] <= 5 and named["known_named"] >= 40
