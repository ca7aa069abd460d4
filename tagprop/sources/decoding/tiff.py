"""Decoding TIFF files of more than eight bits, or with unusual channels, through tifffile."""

import io
import logging
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from tagprop.compiled import Array
from tagprop.sources.decoding.limits import USUAL_BYTES_PER_PIXEL, Undecodable, check_pixels
from tagprop.sources.decoding.samples import as_image, subsampled, to_eight_bits

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _PALETTE, _YCBCR, _CIE_LAB, _ICC_LAB = 0, 3, 6, 8, 9
_MODES = {_WHITE_IS_ZERO: "L", 1: "L", 2: "RGB", _PALETTE: "L", 5: "CMYK", _YCBCR: "YCbCr"}
_MODES |= {_CIE_LAB: "LAB", _ICC_LAB: "LAB"}
_JPEG_COMPRESSIONS = (6, 7)
_PREMULTIPLIED, _ALPHA = 1, 2

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # Odd tags are no reason to fill a log.


def suits_pillow(image: Any) -> bool:
    """Whether Pillow reads an opened TIFF rightly: unsigned, up to 8 bits, no channel of unknown use."""
    tags = image.tag_v2
    is_unsigned = set(tags.get(ExifTags.Base.SampleFormat, [1])) == {1}
    has_eight_bits = max(tags.get(ExifTags.Base.BitsPerSample, [1])) <= 8
    return is_unsigned and has_eight_bits and all(tags.get(ExifTags.Base.ExtraSamples, []))


def open_image(data: bytes) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page: Any = file.pages.first
        if page.photometric not in _MODES:
            raise Undecodable(f"a TIFF file whose colours are of kind {int(page.photometric)} cannot be read")
        planes, depth, height, width, channels = page.shaped
        check_pixels(
            width, height, max(planes * depth * channels * page.dtype.itemsize, USUAL_BYTES_PER_PIXEL)
        )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > len(data):
            raise EOFError("its pixels end early")
        layers = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        samples = np.moveaxis(layers[..., 0], 0, -1) if planes > 1 else layers[0]
        image = _samples_to_image(page, subsampled(samples))
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image


def _samples_to_image(page: Any, samples: Array) -> Image.Image:
    kind, bits = page.photometric, int(np.max(page.bitspersample))
    mode = "RGB" if kind == _YCBCR and page.compression in _JPEG_COMPRESSIONS else _MODES[kind]
    n_colours = Image.getmodebands(mode)
    colours, extras = samples[..., :n_colours], samples[..., n_colours:]
    if kind == _PALETTE:
        palette = to_eight_bits(page.colormap.T, may_be_sparse=True)
        mode, pixels = "RGB", palette[colours[..., 0].astype(np.intp)]
    elif mode == "LAB":  # Pillow takes a and b as signed bytes.
        pixels = (colours.astype(np.int64) >> (bits - 8)).astype(np.uint8)
        pixels[..., 1:] ^= 128 * (kind == _ICC_LAB)
    else:
        stated = np.max(page.tags.valueof("MaxSampleValue", 0))
        may_be_sparse = mode == "L" and kind != _WHITE_IS_ZERO
        pixels = to_eight_bits(colours, bits, float(stated), may_be_sparse)
        pixels = 255 - pixels if kind == _WHITE_IS_ZERO else pixels
    alpha_kind = page.extrasamples[0] if len(page.extrasamples) and extras.size else 0
    if alpha_kind not in (_PREMULTIPLIED, _ALPHA) or mode not in ("L", "RGB"):
        return as_image(mode, pixels)
    with_alpha = np.dstack([pixels, to_eight_bits(extras[..., 0], bits)])
    return as_image(mode + ("a" if alpha_kind == _PREMULTIPLIED else "A"), with_alpha).convert(f"{mode}A")
