"""Files that viewers show, though they are unusual or untidy."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from psd_tools import PSDImage
from test_images import SCENE, encoded, gap

from helpers import exiftool, sidecar, tags_in
from tagprop.sources.decoding import images
from tagprop.sources.decoding.images import decode
from tagprop.sources.decoding.jxl_header import read_header
from tagprop.sources.decoding.limits import Undecodable

RGB, GREY = np.asarray(SCENE), np.asarray(SCENE.convert("L"))
DEEP, DEEP_GREY, INK = (
    RGB.astype(np.uint16) * 257,
    GREY.astype(np.uint16) * 257,
    np.asarray(SCENE.convert("CMYK")),
)
JPEGS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


def tiff_of(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, metadata=None, **options)
    return file.getvalue()


def dng_of(level):
    """Made here, with a mosaic and no preview. It is no camera's file."""
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Synthetic"), (271, "s", 0, "Synthetic")]
    tags += [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (272, "s", 0, "One")]
    return tiff_of(level, photometric=32803, subfiletype=0, extratags=tags)


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_is_read_while_it_has_every_pixel_and_no_longer(options):
    data = encoded(SCENE, "JPEG", **options)
    for untidy in (data[:-1], data[:-2], data[:-2] + bytes(300), data + b"ftypmp42" + data[:999]):
        assert np.array_equal(decode(untidy, 192), decode(data, 192))
    cuts = [len(data) * 2 // 3, len(data) - 40]
    if "restart_marker_rows" in options:
        cuts.append(data.rindex(b"\xff\xd3"))
    for cut in cuts:
        with pytest.raises(Undecodable, match="cut off"):
            decode(data[:cut], 192)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "JPEG2000"])
@pytest.mark.parametrize("name", ["a.dng", "a.png", "a.heic", "a.psd"])
def test_the_content_counts_and_not_the_extension(kind, name):
    assert gap(decode(encoded(SCENE, kind), 192, name), SCENE) < 6


@pytest.mark.parametrize("name", ["a.dng", "a.tif", "a.jpg"])
def test_a_raw_file_without_a_preview_is_developed(name):
    developed = decode(dng_of(DEEP_GREY.repeat(2, 0).repeat(2, 1)), 192, name).mean(axis=2)
    assert np.corrcoef(developed.ravel(), GREY.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (DEEP, {"photometric": "rgb", "compression": "lzw", "predictor": True}, RGB),
        (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "byteorder": ">"}, RGB),
        (RGB.astype(np.uint32) * 0x01010101, {"photometric": "rgb", "bigtiff": True}, RGB),
        ((RGB / 255).astype(np.float16), {"photometric": "rgb", "compression": "zlib"}, RGB),
        (RGB / 255, {"photometric": "rgb", "tile": (32, 32)}, RGB),
        (RGB.astype(np.float32), {"photometric": "rgb"}, RGB),
        (np.dstack([RGB, GREY, GREY]), {"photometric": "rgb", "extrasamples": [0, 0]}, RGB),
        (np.dstack([DEEP, 0 * DEEP_GREY]), {"photometric": "rgb", "extrasamples": [0]}, RGB),  # Infrared.
        (np.dstack([DEEP, 0 * DEEP_GREY]), {"photometric": "rgb", "extrasamples": [2]}, 255),
        (
            np.dstack([DEEP // 2, 0 * DEEP_GREY + 32768]),
            {"photometric": "rgb", "extrasamples": [1]},
            RGB / 2 + 127,
        ),
        (INK.astype(np.uint16) * 257, {"photometric": "separated"}, RGB),
        (DEEP_GREY // 4, {}, GREY[..., None] / 4),
        (DEEP_GREY >> 4, {}, GREY[..., None]),
        (DEEP_GREY >> 4, {"bitspersample": 12}, GREY[..., None]),
        (DEEP_GREY >> 5, {"extratags": [(281, "H", 1, 65535)]}, GREY[..., None] / 32),
        (65535 - DEEP_GREY, {"photometric": "miniswhite"}, GREY[..., None]),
        ((DEEP_GREY.astype(int) - 32768).astype(np.int16), {}, GREY[..., None]),
        (
            np.dstack([DEEP_GREY, 0 * DEEP_GREY + 65535]),
            {"photometric": "minisblack", "extrasamples": [2]},
            GREY[..., None],
        ),
        (
            DEEP_GREY,
            {"photometric": "palette", "colormap": np.tile(np.arange(65536, dtype=np.uint16)[::-1], (3, 1))},
            255 - GREY[..., None],
        ),
        (np.rot90(DEEP), {"photometric": "rgb", "extratags": [(274, "H", 1, 6)]}, RGB),
    ],
)
def test_tiff_in_each_depth_format_and_reading(samples, options, expected):
    data = tiff_of(samples, **options)
    assert gap(decode(data, 192), expected) < 2
    with pytest.raises(Undecodable):
        decode(data[: len(data) * 9 // 10], 192)


def test_tiff_in_lab():
    lab = np.frombuffer(SCENE.convert("LAB").tobytes(), np.uint8).reshape(RGB.shape)
    for samples in (lab, lab.astype(np.uint16) << 8):
        assert gap(decode(tiff_of(samples, photometric="cielab"), 192), RGB) < 3


def test_photoshop_and_jpeg_xl_with_their_keywords(tmp_path):
    PSDImage.frompil(SCENE).save(tmp_path / "a.psd")
    planes = DEEP.transpose(2, 0, 1).astype(">u2").tobytes()
    header = b"8BPS\0\1" + struct.pack(">6xHIIHH", 3, *GREY.shape, 16, 3)
    (tmp_path / "deep.psd").write_bytes(header + bytes(14) + planes)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(RGB, usecontainer=True))
    exiftool("-overwrite_original", "-XMP:Subject=sea", tmp_path)
    packed = b"brobxml " + imagecodecs.brotli_encode(sidecar(dc=["sea"]))
    data = imagecodecs.jpegxl_encode(RGB, usecontainer=True) + (len(packed) + 4).to_bytes(4) + packed
    (tmp_path / "packed.jxl").write_bytes(data)
    assert tags_in(tmp_path) == {name: ["sea"] for name in ("a.jxl", "a.psd", "deep.psd", "packed.jxl")}
    for path in tmp_path.iterdir():
        assert gap(decode(path.read_bytes(), 192), RGB) < 3, path.name
    for shape in ((8, 16), (17, 1000), (300, 400), (256, 24)):
        assert read_header(imagecodecs.jpegxl_encode(np.zeros(shape, np.uint8)))[:2] == shape[::-1]


def test_the_limit_on_pixels_follows_what_decoding_takes(monkeypatch):
    def claiming(width, height, **options):
        data = encoded(SCENE, "JPEG", **options)
        return io.BytesIO(data.replace(struct.pack(">HH", *GREY.shape), struct.pack(">HH", height, width), 1))

    assert images.open_header(claiming(16320, 12240, progressive=True, subsampling=0), "").width == 16320
    assert images.open_header(claiming(30000, 30000), "").width == 30000
    with pytest.raises(Undecodable, match="past the limit of 400,000,000 pixels"):
        images.open_header(claiming(30000, 30000, progressive=True), "")
    file = io.BytesIO()
    pillow_heif.from_pillow(SCENE).save(file, enc_params={"preset": "ultrafast"})
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    assert gap(decode(file.getvalue(), 192), RGB) < 6


@pytest.mark.slow
def test_large_metadata_costs_neither_the_picture_nor_its_keywords(tmp_path):
    (tmp_path / "note.dat").write_text("word " * 600_000)
    for suffix in ("jpg", "tif", "webp"):
        SCENE.save(tmp_path / f"a.{suffix}")
    exiftool(
        "-overwrite_original",
        f"-XMP:Description<={tmp_path}/note.dat",
        "-XMP:Subject=sea",
        "-ext",
        "jpg",
        "-ext",
        "tif",
        "-ext",
        "webp",
        tmp_path,
    )
    text = PngImagePlugin.PngInfo()
    text.add_itxt(
        "XML:com.adobe.xmp", sidecar(dc=["sea"]).decode().replace("a remark", "word " * 2_500_000), zip=True
    )
    SCENE.save(tmp_path / "a.png", pnginfo=text)
    assert tags_in(tmp_path) == {f"a.{suffix}": ["sea"] for suffix in ("jpg", "png", "tif", "webp")}
    assert all(gap(decode(path.read_bytes(), 192), RGB) < 6 for path in tmp_path.glob("a.*"))


def swapped_profile():
    """sRGB with its red and blue exchanged, so that its effect is plain."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    return profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_colour_profile_is_applied_unless_the_store_is_without_them(kind):
    data = encoded(SCENE, kind, icc_profile=swapped_profile())
    assert gap(decode(data, 192), RGB[..., ::-1]) < 6 and gap(decode(data, 192, managed=False), RGB) < 6
    assert gap(decode(encoded(SCENE, kind, icc_profile=b"broken"), 192), RGB) < 6


@pytest.mark.slow
def test_a_store_never_has_descriptors_of_both_kinds(collection):
    def colours_of(name):
        stored = collection.stored
        return stored.descriptor("rgb").compute(scheduler="sync")[stored.paths.index(name)]

    Image.fromarray(RGB[..., ::-1]).save(collection.images / "plain.png")
    SCENE.save(collection.images / "early.png", icc_profile=swapped_profile())
    collection.run(colour_profiles=False)
    SCENE.save(collection.images / "late.png", icc_profile=swapped_profile(), compress_level=1)
    assert collection.run()["described"] == 1
    assert np.array_equal(colours_of("late.png"), colours_of("early.png"))
    unmanaged = gap(colours_of("early.png"), colours_of("plain.png"))
    assert collection.run(colour_profiles=True)["described"] == 63
    assert gap(colours_of("early.png"), colours_of("plain.png")) < unmanaged / 5
