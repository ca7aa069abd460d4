"""Decoding JPEG XL, through the libjxl of imagecodecs."""

import io

import numpy as np
from PIL import Image

from tagprop.sources.decoding.boxes import boxes_in
from tagprop.sources.decoding.colour_spaces import ColourSpace, to_srgb
from tagprop.sources.decoding.jxl_header import CONTAINER, read_header
from tagprop.sources.decoding.limits import check_pixels
from tagprop.sources.decoding.samples import as_image, subsampled

MAGIC = (b"\xff\x0a", CONTAINER)
_BYTES_PER_PIXEL = 16
_ROWS_PER_BATCH = 256  # Converting colours takes several copies in floating point.


def open_image(data: bytes) -> Image.Image:
    import imagecodecs

    header = read_header(data)
    check_pixels(header.width, header.height, _BYTES_PER_PIXEL)
    samples = subsampled(np.atleast_3d(imagecodecs.jpegxl_decode(data, index=0, numthreads=1))[..., :4])
    white = 1 if samples.dtype.kind == "f" else 2**header.bits - 1
    n_colours = 3 if samples.shape[2] > 2 else 1
    pixels = np.empty(samples.shape, np.uint8)
    for first in range(0, len(samples), _ROWS_PER_BATCH):
        values = np.nan_to_num(samples[first : first + _ROWS_PER_BATCH].astype(np.float32), posinf=1) / white
        values[..., :n_colours] = to_srgb(values[..., :n_colours], header.colour_space or ColourSpace())
        pixels[first : first + _ROWS_PER_BATCH] = np.clip(values, 0, 1) * 255 + 0.5
    image = as_image(("L", "LA", "RGB", "RGBA")[samples.shape[2] - 1], pixels)
    if header.colour_space is None and any(kind == b"jbrd" for kind, _ in boxes_in(io.BytesIO(data))):
        # imagecodecs gives a profile only inside the JPEG file that this one was repacked from.
        original = io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1))
        image.info["icc_profile"] = Image.open(original, formats=["JPEG"]).info.get("icc_profile")
    return image
