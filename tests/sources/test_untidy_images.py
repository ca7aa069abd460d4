"""Files with every pixel and something amiss around them, and files whose samples are not plain sRGB."""

import shutil
import struct
import subprocess
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageDraw
from test_decoding import DEEP, DEEP_GREY, GREY, JPEGS, RGB, dng_of, swapped_profile
from test_images import SCENE, encoded, gap

from helpers import tags_in
from tagprop.features.miniatures import miniatures_of
from tagprop.sources.decoding.images import decode
from tagprop.sources.decoding.limits import Undecodable
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.lock import Lock
from things import Things

SAMSUNG = b"\0\0\x01\x0a\x0e\0\0\0Image_UTC_Data1500000000000SEFHk\0\0\0\x01\0\0\0\xff\xc0\x01\x0a#\0\0\0SEFT"


def trailers():
    random = np.random.default_rng(0)
    yield from (SAMSUNG, b"\0\0\0\x18ftypmp42" + random.bytes(5000), encoded(SCENE.resize((48, 32)), "JPEG"))
    yield from (bytes([0xFF, marker]) + random.bytes(40) for marker in range(0, 256, 3))


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_with_a_trailer_in_place_of_its_end_is_read(options):
    data = encoded(SCENE, "JPEG", **options)
    for trailer in trailers():
        assert np.array_equal(decode(data[:-2] + trailer, 192), decode(data, 192)), trailer[:8]
    for trailer in (trailer for trailer in trailers() if not trailer.startswith(b"\xff\xd9")):
        with pytest.raises(Undecodable, match="cut off"):
            decode(data[: len(data) * 2 // 3] + trailer, 192)


def chunk(kind, body, checksum_error=0):
    return struct.pack(">I", len(body)) + kind + body + (zlib.crc32(kind + body) ^ checksum_error).to_bytes(4)


@pytest.mark.parametrize(
    "faulty",
    [
        chunk(b"iCCP", b"name\0\0" + zlib.compress(swapped_profile()), 1),
        chunk(b"iCCP", b"name\0\7unknown compression"),
        chunk(b"iCCP", b"name\0\0not deflated"),
        chunk(b"tEXt", b"Software\0an editor", 1),
        chunk(b"zTXt", b"Comment\0\7unknown compression"),
        chunk(b"eXIf", b"MM\0*", 1),
        chunk(b"pHYs", b"short"),
        chunk(b"gAMA", b""),
        chunk(b"prVt", b"a tool's own", 1),
    ],
    ids=lambda faulty: faulty[4:8].decode(),
)
def test_a_fault_in_an_optional_chunk_of_a_png_costs_nothing(faulty, tmp_path):
    data = encoded(SCENE, "PNG")
    for position in (33, len(data) - 12):  # Before the pixels, and after them.
        untidy = data[:position] + faulty + data[position:]
        if position == 33 or faulty[4:8] != b"iCCP":
            assert np.array_equal(decode(untidy, 192), RGB)
        with pytest.raises(Undecodable):
            decode(untidy[: len(untidy) // 2], 192)
    (tmp_path / "a.png").write_bytes(data[:33] + faulty + data[33:])
    assert tags_in(tmp_path) == {"a.png": []}


def test_the_sound_chunks_of_a_faulty_png_still_count():
    data = encoded(SCENE, "PNG", icc_profile=swapped_profile())
    assert gap(decode(data[:33] + chunk(b"tEXt", b"a\0b", 1) + data[33:], 192), RGB[..., ::-1]) < 6


def drawing(colour, mode="RGBA"):
    image = Image.new("RGBA", (192, 128))
    ImageDraw.Draw(image).ellipse((56, 24, 136, 104), fill=colour)
    return image.convert(mode)


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("WEBP", "RGBA"), ("GIF", "RGBA")]
)
def test_a_drawing_shows_against_its_background_whatever_its_colour(kind, mode):
    for colour, background in (("white", 128), ("#f5f5f5", 128), ("black", 255), ("grey", 255)):
        pixels = decode(encoded(drawing(colour, mode), kind), 96).astype(int)
        assert pixels[0, 0, 0] == background and abs(pixels[32, 48, 0] - background) > 100


@pytest.mark.parametrize("suffix", ["raw", "mrw", "sr2", "kdc", "erf", "x3f", "RAW"])
def test_the_raw_files_of_older_cameras_are_listed_and_read(tmp_path, suffix):
    data = dng_of(DEEP_GREY.repeat(2, 0).repeat(2, 1))
    (tmp_path / f"a.{suffix}").write_bytes(data)
    assert tags_in(tmp_path) == {f"a.{suffix}": []}
    assert np.corrcoef(decode(data, 192, f"a.{suffix}").mean(axis=2).ravel(), GREY.ravel())[0, 1] > 0.9


def test_other_data_named_raw_is_not_taken_for_a_photo():
    sound = np.random.default_rng(0).bytes(786_432)  # As long as one camera's files, which have no header.
    assert decode(sound, 192, "a.crw").shape == (144, 192, 3)
    with pytest.raises(Undecodable, match="not an image"):
        decode(sound, 192, "a.raw")


def linear(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize("lossless", [True, False])
def test_jpeg_xl_in_linear_light(lossless):
    """imagecodecs marks samples of more than eight bits as linear."""
    light, opaque = linear(RGB / 255), np.ones(GREY.shape)
    for samples, bits, expected in (
        (light.astype(np.float32), None, RGB),
        (np.rint(light * 65535).astype(np.uint16), 16, RGB),
        (np.rint(light * 4095).astype(np.uint16), 12, RGB),
        (np.dstack([light, opaque]).astype(np.float16), None, RGB),
        (np.rint(linear(GREY / 255) * 65535).astype(np.uint16), 16, GREY[..., None]),
        (np.rint(linear(RGB / 2550) * 65535).astype(np.uint16), 16, RGB / 10),
    ):
        data = imagecodecs.jpegxl_encode(samples, bitspersample=bits, lossless=lossless, effort=1)
        assert gap(decode(data, 192), expected) < (1 if lossless else 4)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg writes the files")
@pytest.mark.parametrize(
    ("transfer", "primaries", "divisor"),
    [
        ("iec61966-2-1", "bt709", 32),  # Dark, and no sensor's 12 bits.
        ("iec61966-2-1", "smpte432", 1),
        ("linear", "bt2020", 1),
        ("smpte2084", "bt2020", 1),
        ("iec61966-2-1", "smpte170m", 1),  # JPEG XL has no name for these, and states their numbers.
    ],
)
def test_jpeg_xl_in_the_colour_spaces_that_ffmpeg_converts_to(tmp_path, transfer, primaries, divisor):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP // divisor))
    convert = f"zscale=tin=iec61966-2-1:pin=bt709:t={transfer}:p={primaries}:npl=203,format=rgb48le"
    command = f"ffmpeg -v error -i a.png -vf format=gbrp16le,{convert} -distance 0 -effort 1 a.jxl"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert gap(decode((tmp_path / "a.jxl").read_bytes(), 192), RGB / divisor) < 1


def test_a_jpeg_that_is_repacked_as_jpeg_xl_keeps_its_profile():
    data = imagecodecs.jpegxl_encode_jpeg(encoded(SCENE, "JPEG", icc_profile=swapped_profile()))
    assert gap(decode(data, 192), RGB[..., ::-1]) < 6


def test_the_images_that_an_earlier_release_misread_are_described_again_once(tmp_path, client):
    things = Things(tmp_path, client, 30).tag(10)
    Image.fromarray(DEEP_GREY // 4).save(things.images / "deep.png")
    Image.fromarray(DEEP_GREY // 3).save(things.images / "deep.tif")
    drawing("white").save(things.images / "drawing.png")
    (things.images / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(RGB))
    things.run(colour_profiles=False)
    assert gap(decode((things.images / "deep.png").read_bytes(), 192, managed=False), GREY[..., None] / 4) < 1
    store, manifest = things.snapshot.store, things.snapshot.manifest
    before = things.snapshot.catalog.ids_in(IdRange())
    with Lock(store.location) as lock:
        store.publish(manifest.changed(reading_version=1, miniatures=None), manifest.version, lock)
    for segment in manifest.segments:
        store.artifact(segment.artifact_name(manifest.miniatures.config_hash)).remove()
    assert things.run()["described"] == 4
    ids = things.snapshot.catalog.ids_in(IdRange())
    described_again = things.snapshot.catalog.first_paths(np.setdiff1d(ids, before))
    assert sorted(described_again) == ["a.jxl", "deep.png", "deep.tif", "drawing.png"]
    assert len(miniatures_of(things.snapshot, ids)) == 34 and things.snapshot.manifest.miniatures
    assert things.run()["outcome"] == "unchanged"
