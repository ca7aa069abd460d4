"""The parsers that are our own, on seeded mutations of whole files. Each gives a result or a clear error."""

import io
import random
from collections import Counter

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from psd_tools import PSDImage
from test_decoding import dng_of
from test_labelling_tools import EXPORTS, text_of

from helpers import exiftool, sidecar
from tagprop import InputError, Settings
from tagprop.export import sidecar_edits
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.metadata.copied_metadata import update_copies
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.tables.tag_tables import read_table
from tagprop.sources.xmp.keywords import Keywords, Rules
from tagprop.sources.xmp.packets import BrokenXmp, Packet
from tagprop.store.files.locations import Location

N_MUTATIONS = 120
PIECES = [b"", b"\0", b"\xff\xff\xff\xff", b'"', b"[]", b"{}", b"null", b"1", b",", b"\n", b"|", b"\\ud800"]


def mutations(data):
    chance = random.Random(0)
    for _ in range(N_MUTATIONS):
        start, piece = (
            chance.randrange(min(len(data), chance.choice([64, 1000, 10**6]))),
            chance.choice(PIECES),
        )
        quoted = [data.find(b'"', start), data.find(b'"', data.find(b'"', start) + 1) + 1]
        start, stop = chance.choice(
            [(start, start + len(piece)), (start, start + 1), (start, len(data)), quoted]
        )
        yield data[:start] + piece + data[stop:]


def test_metadata_in_every_container(tmp_path):
    image = Image.new("RGB", (16, 16))
    for suffix in ("jpg", "png", "tif", "gif", "webp"):
        image.save(tmp_path / f"a.{suffix}")
    PSDImage.frompil(image).save(tmp_path / "a.psd")
    (tmp_path / "a.dng").write_bytes(dng_of(np.ones((4, 4), np.uint16)))
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(np.asarray(image), usecontainer=True))
    edits = [
        "-XMP:Subject=a",
        "-IPTC:Keywords=b",
        "-XPKeywords=c",
        "-Artist=d",
        "-DateTimeOriginal=2019:06:03 14:05:09",
    ]
    exiftool(
        "-overwrite_original",
        "-api",
        "Compact=NoPadding",
        *edits,
        "-RegionInfo={RegionList=[{Name=e}]}",
        tmp_path,
    )
    for path in sorted(tmp_path.iterdir()):
        outcomes = Counter()
        for data in mutations(path.read_bytes()):
            try:
                embedded = Embedded(io.BytesIO(data), path.name, Rules())
            except Undecodable:
                continue
            outcomes[["a"] in embedded.keywords().owned] += 1
            update_copies(packet := Packet(), embedded.as_xmp())
            assert Packet(packet.to_bytes()).properties() == packet.properties()
            assert len(embedded.keywords().taken) in (0, 10, 19)
        assert 0 < outcomes[True] < N_MUTATIONS, path.name


def test_sidecars_with_our_records():
    embedded, packet, n_read = Keywords([["a", "b"]]), Packet(sidecar()), 0
    sidecar_edits.propose(packet, embedded, [["c, d"]], [["e"]])
    for data in mutations(packet.to_bytes()):
        try:
            mutated = Packet(data)
        except BrokenXmp:
            continue
        sidecar_edits.withdraw(mutated, embedded)
        n_read += 1
        assert not any(text.startswith("TagProp|") for text in mutated.items("lr:hierarchicalSubject"))
    assert n_read


@pytest.mark.parametrize("name", EXPORTS)
def test_tables(tmp_path, name):
    outcomes = Counter()
    for data in mutations(text_of(name).encode()):
        (tmp_path / name).write_bytes(data)
        try:
            rows = read_table(Location(str(tmp_path / name)), Settings()).rows
            assert all(tag.encode() for _, tags, *_ in rows for tag in tags)
            outcomes["read"] += 1
        except InputError as error:
            outcomes["refused"] += name in str(error)
    assert outcomes["read"] and outcomes.total() == N_MUTATIONS
