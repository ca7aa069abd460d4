"""A proposal that the owner deleted, against one that a tool never saw."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagprop.export import sidecar_edits
from tagprop.sources.xmp.keywords import PROPOSALS_DROPPED, Keywords, read_keywords
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet
from tagprop.sources.xmp.records import Record
from tagprop.sources.xmp.rejections import deleted_by_owner

EXIV2, EXIFTOOL = "XMP Core 4.4.0-Exiv2", "Image::ExifTool 13.00"


def exported(*rounds, accepted=()):
    packet = Packet()
    for names in rounds:
        sidecar_edits.propose(packet, Keywords(), [name.split("|") for name in names], accepted)
    return packet


def rewritten(packet, toolkit, field, texts):
    """As a tool leaves it that writes one field whole, and keeps the properties that it does not know."""
    packet = Packet(packet.to_bytes().replace(b'xmptk="TagProp"', f'xmptk="{toolkit}"'.encode()))
    packet.clear(field)
    packet.add(field, texts)
    return packet


def deleted(packet):
    return sorted("|".join(entry.levels) for entry in deleted_by_owner(packet))


@pytest.mark.parametrize(
    ("rounds", "toolkit", "field", "texts", "expected"),
    [
        ([["a", "b", "x|c"]], EXIV2, LIGHTROOM, ["TagProp|a"], ["b", "x|c"]),
        ([["a", "b"]], EXIFTOOL, DIGIKAM, ["TagProp/b", "holiday"], ["a"]),
        ([["a"]], EXIFTOOL, DIGIKAM, [], ["a"]),
        ([["a"], ["a", "b"]], EXIFTOOL, LIGHTROOM, ["TagProp|a"], ["b"]),
        ([["a"], ["a", "b", "c"]], EXIV2, LIGHTROOM, ["TagProp|b"], ["a", "c"]),
        ([["a", "b", "c"]], EXIFTOOL, LIGHTROOM, ["a"], ["a", "b", "c"]),
        ([["a", "b"], ["a", "b", "c"]], EXIFTOOL, DIGIKAM, ["TagProp/a", "TagProp/b"], ["c"]),
        # The tool never saw our branch, or saw only the first export.
        ([["a", "b"]], EXIV2, LIGHTROOM, ["holiday"], []),
        ([["a", "b"]], EXIFTOOL, DIGIKAM, [], []),
        ([["a"]], EXIV2, LIGHTROOM, [], []),
        ([["a"]], EXIFTOOL, DIGIKAM, ["holiday"], []),
        ([["a", "b"], ["a", "c"]], EXIV2, LIGHTROOM, ["TagProp|a", "TagProp|b"], []),
        ([["a", "b"], ["a", "b", "c"]], EXIV2, LIGHTROOM, ["TagProp|a"], ["b"]),
        ([["a", "b"], ["a", "b", "c"]], EXIFTOOL, DIGIKAM, ["TagProp/a"], ["b"]),
        ([["a", "b"], ["a", "b", "c"]], EXIFTOOL, DIGIKAM, ["TagProp/a", "TagProp/b", "a"], []),
        ([["a", "c"]], EXIV2, LIGHTROOM, ["TagProp|a", "TagProp|of an earlier sidecar"], []),
        ([["a", "b"]], EXIV2, LIGHTROOM, ["a"], []),
        # The tool has only spelt them its own way.
        ([["AC/DC", "Sea", "x|y"]], EXIV2, LIGHTROOM, ["tagprop|AC|DC", "TagProp|sea", "TagProp|z|x|y"], []),
    ],
)
def test_only_what_the_tool_had_read_is_rejected(rounds, toolkit, field, texts, expected):
    assert deleted(rewritten(exported(*rounds), toolkit, field, texts)) == expected


def test_the_last_proposal_can_be_deleted_once_the_tool_has_shown_that_it_read_them():
    packet = rewritten(exported(["a", "b"]), EXIV2, LIGHTROOM, ["TagProp|b"])
    sidecar_edits.propose(packet, Keywords(), [["b"]])
    assert deleted(rewritten(packet, EXIV2, LIGHTROOM, [])) == ["b"]


def test_a_name_that_moves_to_the_flat_field_is_not_rejected():
    packet = rewritten(exported(["a", "b"]), EXIFTOOL, LIGHTROOM, ["TagProp|b"])
    assert deleted(rewritten(packet, EXIFTOOL, FLAT, ["a"])) == []
    assert deleted(rewritten(packet, EXIFTOOL, FLAT, ["a", "b"])) == ["a"]


@pytest.mark.parametrize("kept", [[], ["TagProp|a"]])
def test_what_a_tool_drops_twice_is_not_written_again_until_an_undo(kept):
    packet, proposals = exported(["a"], ["a", "b"]), [["a"], ["b"]]
    packet.put("darktable:xmp_version", "", ["5"])
    for expected in (["TagProp|a", "TagProp|b"], kept):
        packet = rewritten(packet, EXIV2, LIGHTROOM, kept)
        assert deleted(packet) == [] and PROPOSALS_DROPPED in read_keywords(packet).doubts
        for _ in range(2):
            sidecar_edits.propose(packet, Keywords(), proposals)
            assert packet.items(LIGHTROOM) == expected
    sidecar_edits.withdraw(packet, Keywords())
    sidecar_edits.propose(packet, Keywords(), proposals)
    assert packet.items(LIGHTROOM) == ["TagProp|a", "TagProp|b"]


def test_a_field_that_an_unknown_tool_leaves_out_drops_nothing():
    assert read_keywords(packet := exported(["a", "b"])).doubts == []
    assert read_keywords(rewritten(packet, EXIV2, DIGIKAM, [])).doubts == []


def test_an_accepted_tag_can_be_deleted_too():
    packet = exported(["a", "b"], accepted=[["Pets", "dog"]])
    assert deleted(rewritten(packet, EXIFTOOL, FLAT, [])) == ["Pets|dog"]
    assert deleted(rewritten(packet, EXIV2, LIGHTROOM, ["TagProp|a", "TagProp|b"])) == ["Pets|dog"]
    assert deleted(rewritten(packet, EXIV2, LIGHTROOM, [])) == []


def test_a_sidecar_without_revisions_shows_deletions_and_is_not_rewritten_to_get_them():
    packet = exported(["a", "Pets|dog", "c"])
    state = sidecar_edits.state(packet)
    packet.clear(Record.WRITTEN)
    state_of_release = sidecar_edits.state(packet)
    sidecar_edits.propose(again := Packet(packet.to_bytes()), Keywords(), [["a"], ["Pets", "dog"], ["c"]])
    assert sidecar_edits.state(again) == state_of_release != state
    packet = rewritten(packet, EXIV2, LIGHTROOM, ["TagProp|a", "TagProp|Pets|dog"])
    assert (
        deleted(packet)
        == deleted(rewritten(packet, EXIV2, DIGIKAM, ["TagProp/a", "TagProp/Pets/dog"]))
        == ["c"]
    )


NAMES = ["sea", "Sky", "a, b", "AC/DC", "Birds|Heron", "海"]
stays = st.lists(st.integers(0, 4), min_size=2, max_size=2).map(sorted)  # The nights of coming and going.


@given(stays=st.lists(stays, min_size=len(NAMES), max_size=len(NAMES)), last_read=st.integers(0, 4))
def test_a_tool_that_writes_back_whatever_it_last_read_rejects_nothing(stays, last_read):
    rounds = [
        [name for name, (came, went) in zip(NAMES, stays, strict=True) if came <= night < went]
        for night in range(4)
    ]
    seen, packet = exported(*rounds[:last_read]), exported(*rounds)
    assert deleted(packet) == [] and not packet.has(Record.ANSWERED)
    assert deleted(rewritten(packet, EXIV2, LIGHTROOM, seen.items(LIGHTROOM))) == []
