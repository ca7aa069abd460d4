"""Decoding HEIC and HEIF, which needs the `heic` extra."""

import io

import numpy as np
from PIL import Image

from tagprop.sources.decoding.samples import as_image, subsampled

SUFFIXES = (".heic", ".heif", ".hif")
BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")  # Bytes 4 to 12 of such a file.
BYTES_PER_PIXEL = 5  # The decoder's YCbCr planes, and its RGB output.


def open_large_image(data: bytes) -> Image.Image:
    """Decode a huge file upright and subsampled, without the full-size copy that Pillow would make."""
    import pillow_heif

    file = pillow_heif.open_heif(io.BytesIO(data))
    image = as_image(file.mode, subsampled(np.asarray(file)))
    image.info["icc_profile"] = file.info.get("icc_profile")
    return image
