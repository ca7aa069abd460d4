import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from tagprop.sources.decoding import images
from tagprop.sources.decoding.images import decode
from tagprop.sources.decoding.limits import Undecodable
from tagprop.synthetic import draw_scene

SCENE = draw_scene(0)[0]


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def test_the_eight_orientations_are_one_picture(shared):
    first, *others = (
        decode(path.read_bytes(), 192) for path in sorted((shared / "photo-files/orientation").iterdir())
    )
    assert len(others) == 7 and first.shape == (128, 192, 3)
    # Each has its own number printed in the middle.
    assert max(gap(first, other) for other in others) < 3 < gap(first, first[:, ::-1]) / 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_every_format_is_turned_once(kind, orientation):
    images.decoders()
    exif = Image.Exif()
    exif[274] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(SCENE, "PNG", exif=exif))))
    assert gap(decode(encoded(SCENE, kind, exif=exif.tobytes()), 192), upright) < 6


def test_every_sample_decodes_as_opencv_decodes_it(shared):
    compared = 0
    for path in [
        *(shared / "photo-files/formats").iterdir(),
        shared / "photo-files/keywords/parsingfromheic.heic",
    ]:
        ours = decode(path.read_bytes(), 64, path.name)
        assert max(ours.shape) == 64 and ours.dtype == np.uint8 and ours.std() > 5, path.name
        theirs = None if path.suffix in (".heic", ".avif") else cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        if theirs is not None and theirs.shape[2:] == (3,):
            theirs = cv2.resize(cv2.imread(str(path)), ours.shape[1::-1], interpolation=cv2.INTER_AREA)
            assert gap(ours, theirs[..., ::-1]) < 12, path.name
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("P", "PNG", {}),
        ("P", "GIF", {}),
        ("RGB", "BMP", {}),
    ],
)
def test_colour_modes(mode, kind, options):
    converted = SCENE.quantize() if mode == "P" else SCENE.convert(mode)
    assert gap(decode(encoded(converted, kind, **options), 192), SCENE) < 6


def test_sixteen_bit_grey_keeps_its_tones():
    grey = np.asarray(SCENE.convert("L"))
    assert gap(decode(encoded(Image.fromarray(grey.astype(np.uint16) * 257), "PNG"), 192)[..., 0], grey) < 1


@pytest.mark.parametrize(
    ("mode", "options"), [("RGBA", {}), ("LA", {}), ("P", {"transparency": 0}), ("L", {"transparency": 0})]
)
def test_transparency_lies_on_white(mode, options):
    assert decode(encoded(Image.new(mode, (30, 30)), "PNG", **options), 64).min() == 255


def test_a_raw_file_is_read_through_its_upright_preview():
    """A DNG made here, with a preview beside a mosaic. It is no camera's file."""
    file, mosaic = io.BytesIO(), np.zeros((256, 384), np.uint16)
    with tifffile.TiffWriter(file) as tiff:
        marks = [
            (50706, "B", 4, (1, 4, 0, 0)),
            (50708, "s", 0, "Synthetic"),
            (274, "H", 1, 6),
            (271, "s", 0, "Synthetic"),
            (272, "s", 0, "One"),
        ]
        tiff.write(
            np.asarray(SCENE), photometric="rgb", subfiletype=1, subifds=1, extratags=marks, metadata=None
        )
        tiff.write(
            mosaic,
            photometric=32803,
            subfiletype=0,
            extratags=[(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))],
            metadata=None,
        )
    assert gap(decode(file.getvalue(), 192, "a.DNG"), SCENE.rotate(-90, expand=True)) < 2
    with pytest.raises(Undecodable):
        decode(b"not a raw file" * 999, 192, "a.nef")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda name: None)
    monkeypatch.setattr(images, "_formats", images._formats.__wrapped__)
    for name, extra in (("a.heic", "heic"), ("a.cr3", "raw")):
        with pytest.raises(Undecodable, match=rf"\[{extra}\]"):
            decode(b"unknown content", 192, name)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
def test_a_cut_off_file_is_refused(kind):
    data = encoded(SCENE, kind)
    with pytest.raises(Undecodable):
        decode(data[: len(data) // 2], 192)


@pytest.mark.parametrize("side", [12_500, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    data = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + zlib.crc32(header).to_bytes(4) + b"\0\0\0\0IDAT"
    with pytest.raises(Undecodable, match="past the limit of 150,000,000 pixels"):
        decode(data, 192)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_100_megapixel_jpeg_needs_little_memory(tmp_path):
    SCENE.resize((12240, 8160), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    code = """
import pathlib, resource, sys, psutil
from tagprop.sources.decoding import images
images.decoders()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 60 * 2**20,) * 2)
assert images.decode(pathlib.Path(sys.argv[1]).read_bytes(), 192).shape == (128, 192, 3)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "large.jpg"], check=True)


def test_a_coarse_decoding_takes_a_thumbnail_only_where_it_is_large_enough():
    heif, file = pillow_heif.from_pillow(SCENE.resize((1280, 853))), io.BytesIO()
    heif.info["thumbnails"] = [320]
    heif.save(file, quality=60, enc_params={"preset": "ultrafast"})
    for side, takes_it in ((320, True), (400, False)):
        coarse, fine = (decode(file.getvalue(), side, "a.heic", coarse) for coarse in (True, False))
        assert coarse.shape == fine.shape and (coarse != fine).any() == takes_it
        assert np.abs(coarse.astype(int) - fine).mean() < 4
