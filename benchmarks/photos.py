"""Synthetic full-size photos: mosaics of Corel's, with a sensor's noise, so they are as costly to decode."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import tifffile
from PIL import Image

from .common import COREL

TWELVE, TWENTY_FOUR = (4032, 3024), (6000, 4000)
_TILE, _NOISE = (576, 384), 4


def mosaic(size: tuple[int, int], seed: int) -> Image.Image:
    random, files = np.random.default_rng(seed), sorted((COREL / "images").rglob("*.jp*g"))
    picture = Image.new("RGB", size)
    for top in range(0, size[1], _TILE[1]):
        for left in range(0, size[0], _TILE[0]):
            picture.paste(Image.open(files[random.integers(len(files))]).resize(_TILE), (left, top))
    noise = _NOISE * random.standard_normal((size[1], size[0], 1), np.float32)
    return Image.fromarray(np.clip(np.asarray(picture) + noise, 0, 255).astype(np.uint8))


def jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=93)
    return file.getvalue()


def heic(picture: Image.Image, thumbnails: list[int]) -> bytes:
    file, image = io.BytesIO(), pillow_heif.from_pillow(picture)
    image.info["thumbnails"] = thumbnails
    image.save(file, quality=45, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def dng(picture: Image.Image) -> bytes:
    """Twelve bits a pixel in two bytes, behind a JPEG preview of the full size, as many cameras write it."""
    file, marks = io.BytesIO(), [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Synthetic")]
    options: dict[str, Any] = {
        "shape": (picture.height, picture.width, 3),
        "dtype": np.uint8,
        "metadata": None,
    }
    with tifffile.TiffWriter(file) as tiff:
        tiff.write(
            iter([jpeg(picture)]),
            **options,
            compression="zlib",  # tifffile would ask for a JPEG codec even to copy these bytes.
            photometric="rgb",
            rowsperstrip=picture.height,
            subfiletype=1,
            subifds=1,
            extratags=marks,
        )
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        sensor = np.asarray(picture.getchannel("G"), np.uint16) * 16
        tiff.write(sensor, photometric=32803, subfiletype=0, extratags=pattern, metadata=None)
    file.seek(0)
    tags = tifffile.TiffFile(file).pages.first.tags
    tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
    tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.YCBCR)
    return file.getvalue()


KINDS = {
    "12 MP.jpg": lambda: jpeg(mosaic(TWELVE, 0)),
    "24 MP.jpg": lambda: jpeg(mosaic(TWENTY_FOUR, 1)),
    "12 MP with a thumbnail.heic": lambda: heic(mosaic(TWELVE, 2), [320]),
    "12 MP.heic": lambda: heic(mosaic(TWELVE, 2), []),
    "24 MP.dng": lambda: dng(mosaic(TWENTY_FOUR, 3)),
}


def prepare(folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in KINDS.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(make())
    return [folder / name for name in KINDS]
