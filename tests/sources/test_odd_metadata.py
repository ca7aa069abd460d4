"""Keywords that tools leave in odd states or in odd fields."""

import json

import pytest
from test_keywords import picture

from helpers import exiftool, in_process, sidecar, tags_in
from tagprop.sources.metadata.iptc import KEYWORDS, Iptc
from tagprop.sources.xmp.packets import FLAT, BrokenXmp, Packet

BARE = sidecar(dc=["sea"]).partition(b"\n")[2].removesuffix(b'<?xpacket end="w"?>')


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("digikam_ignored_faces", "Ann"),
        ("iptc_cut_inside_a_letter", "北の海に浮かぶ小さな島の港に並ぶ白い漁船と"),
        ("keywords_in_xmp_pdf_field", "sea"),
        ("xmp_with_leftovers_after_it", "sea"),
    ],
)
def test_field_cases(shared, case, expected):
    found = json.loads(in_process("tags", shared / "field-cases-2" / case / "photos", "--json"))
    assert list(found.values()) == [[expected]]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dc": ["Unknown", "Ann"], "digiKam": ["People/Unknown", "People/Ann"]}, ["Ann"]),
        ({"dc": ["Ignoriert", "Meer"], "lr": ["Personen|Ignoriert", "Meer"]}, ["Meer"]),
        ({"dc": ["Unknown"], "lr": ["People|Unconfirmed", "Birds|Unknown"]}, ["Unknown"]),
        ({"dc": ["ignored"]}, ["ignored"]),
    ],
)
def test_digikams_marks_on_faces_are_no_tags_but_the_owners_same_words_are(tmp_path, fields, expected):
    picture(tmp_path / "a.jpg", xmp=sidecar(**fields))
    assert tags_in(tmp_path) == {"a.jpg": expected}


def iptc_keyword(data, declares_utf8=False):
    block = b"\x1c\x01\x5a\x00\x03\x1b%G" * declares_utf8 + b"\x1c\x02\x19" + len(data).to_bytes(2) + data
    return Iptc(block, "utf-8").texts(KEYWORDS)


@pytest.mark.parametrize("letter", ["ж", "海", "🌊"])
@pytest.mark.parametrize("n_before", range(4))
def test_utf8_that_is_cut_anywhere_loses_only_its_last_letter(letter, n_before):
    n_whole = (64 - n_before) // len(letter.encode())
    assert iptc_keyword(("a" * n_before + letter * 40).encode()[:64]) == ["a" * n_before + letter * n_whole]


def test_a_last_letter_of_another_code_page_is_not_taken_for_a_cut():
    for text in ("café", "a long keyword that ends with the word café"):
        assert iptc_keyword(text.encode("cp1252")) == [text]
    assert iptc_keyword(("a" * 63 + "é").encode()[:64], declares_utf8=True) == ["a" * 63]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (["-XMP-pdf:Keywords=sea, boat"], ["boat", "sea"]),
        (['-XMP-xmp:Keywords="old boat"; Water|sea; TagProp|dog'], ["old boat", "sea"]),
        (["-XMP-pdf:Keywords=stale", "-XMP:Subject=sea"], ["sea"]),
        (["-XMP:LastKeywordIPTC=Water/sea"], ["sea"]),
    ],
)
def test_fields_that_count_where_the_usual_ones_are_absent(tmp_path, edits, expected):
    picture(tmp_path / "b.jpg")
    for path in (picture(tmp_path / "a.jpg"), tmp_path / "b.xmp"):
        exiftool("-overwrite_original", *edits, path)
    assert tags_in(tmp_path) == {"a.jpg": expected, "b.jpg": expected}


def test_every_end_of_an_older_packet_is_passed_over():
    older = sidecar(dc=["old", "Łódź"])
    for start in range(older.index(b"<rdf:Description"), len(older)):
        for padding in (b"", b"\0"):
            assert Packet(BARE + padding + older[start:]).items(FLAT) == ["sea"]


@pytest.mark.parametrize("data", [BARE + BARE, BARE[:-20], b"left over" + BARE])
def test_what_an_edit_would_lose_is_no_leftover(data):
    with pytest.raises(BrokenXmp):
        Packet(data)
