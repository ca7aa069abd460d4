"""HEIC and HEIF. They need the `heic` extra."""

import io

import numpy as np
from PIL import Image

from tagprop.sources.decoding.samples import as_image, thinned

SUFFIXES = (".heic", ".heif", ".hif")
BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")  # After the first four bytes.
BYTES_A_PIXEL = 5  # The decoder's planes, and its colours.


def large_picture(data: bytes) -> Image.Image:
    """Upright, and without the copy of every pixel that Pillow would make."""
    import pillow_heif

    file = pillow_heif.open_heif(io.BytesIO(data))
    image = as_image(file.mode, thinned(np.asarray(file)))
    image.info["icc_profile"] = file.info.get("icc_profile")
    return image
