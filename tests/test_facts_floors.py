"""The floors of docs/explanation/facts.md, on real photos."""

import pytest

from benchmarks import facts

pytestmark = pytest.mark.slow


def test_the_archive(shared, tmp_path):
    archive = facts.Photos.of(tmp_path, "archive")
    figures = facts.on_tagged_trips(archive, archive.measured)
    assert figures["places"]["map"] >= 0.9 and figures["seen"]["map"] >= 0.7
    assert min(figures["places"]["found"], figures["cameras"]["found"]) >= 0.7
    trips = facts.on_untagged_trips(archive, ["eastbourne-england-2016", "munich-venice-pt1"])
    assert max(trip["wrong place"] for trip in trips.values()) <= 0.05
    assert trips["munich-venice-pt1"]["wrong camera"] <= 0.02
    named = facts.by_names_alone(archive)
    assert named["right"] >= 0.9 and named["found"] >= 0.7


def test_the_walks(shared, tmp_path):
    """The pixels hardly count here, so a quick descriptor stands in for the encoder."""
    walks = facts.Photos.of(tmp_path, "walks")
    figures = facts.on_tagged_trips(walks, walks.measured, descriptors="hsv", variant="sigma-kernel")
    assert figures["seen"]["map"] >= 0.78
