"""The seam for sources of tags."""

from dataclasses import replace

import pytest
from caption_source import CAPTIONS

from helpers import sidecar, tags_in
from tagprop.sources.tags.registry import SOURCES


def test_a_source_from_one_file_feeds_the_preview_and_a_run(collection, register):
    register(SOURCES, CAPTIONS)
    expected = {name: sorted(tags) for name, (tags, _) in collection.rows.items()}
    for name, tags in expected.items():
        if tags:
            (collection.images / f"{name}.caption").write_text(" ".join(tags))
    (collection.images / "000.jpg.xmp").write_bytes(sidecar(dc=["zebra"]))
    expected["000.jpg"].append("zebra")
    assert tags_in(collection.images) == expected
    assert "Captions read: 54." in collection.run(tags=None)["warnings"]
    boats = {hit["path"] for hit in collection.stored.search(["boat"], 60) if hit["tagged"]}
    assert boats == {name for name, tags in expected.items() if "boat" in tags} != set()


def test_a_name_is_registered_once(register):
    register(SOURCES, CAPTIONS)
    with pytest.raises(ValueError, match="named 'captions' already"):
        SOURCES.register(replace(CAPTIONS))
