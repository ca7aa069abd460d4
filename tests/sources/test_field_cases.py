"""Small collections that are modelled on public bug reports."""

import json
from contextlib import chdir

import numpy as np
import pytest

from helpers import cli, in_process
from tagprop.sources.decoding.images import decode


def test_each_gives_its_right_answer(shared):
    cases = json.loads((shared / "field-cases/cases.json").read_text())
    found = {}
    for case in cases:
        with chdir(folder := shared / "field-cases" / case["name"]):
            found[case["name"]] = json.loads(in_process(*case["args"]))
        for name, colour in case.get("decodes", {}).items():
            pixels = decode((folder / "photos" / name).read_bytes(), 64, name)
            assert colour is None or np.mean(pixels, axis=(0, 1)) == pytest.approx(colour, abs=3), case[
                "name"
            ]
    expected = {case["name"]: case["tags"] for case in cases if case["tags"]}
    # One look cannot tell a keyword deleted from one field from one added to the others. A note says so.
    expected["tag_deleted_in_immich"] = {"a.jpg": ["sea", "wrong"]}
    assert "fields disagree" in cli("tags", shared / "field-cases/tag_deleted_in_immich/photos").stderr
    assert len(expected) == 27 and {name: found[name] for name in expected} == expected
    assert found["same_leaf_twice"]["a.jpg"] != found["same_leaf_twice"]["b.jpg"]
    folder = shared / "field-cases/keywords_joined_in_one_item/photos"
    assert json.loads(in_process("tags", folder, "--json", "--tag-separator", ","))["a.jpg"] == [
        "boat",
        "sea",
    ]
