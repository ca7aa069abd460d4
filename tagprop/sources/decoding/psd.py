"""Decoding Photoshop's files, through the merged image that they hold in addition to their layers."""

import io
import logging
import struct

from PIL import Image

from tagprop.sources.decoding.limits import USUAL_BYTES_PER_PIXEL, Undecodable, check_pixels

MAGIC = b"8BPS"
HEADER = struct.Struct(">12xHIIH2x")  # Channels, height, width and depth.
_PROFILE = 1039

logging.getLogger("psd_tools").setLevel(logging.CRITICAL)


def open_image(data: bytes) -> Image.Image:
    """Open with psd-tools, which knows every depth and the alpha channel, else with the laxer Pillow."""
    from psd_tools import PSDImage

    n_channels, height, width, depth = HEADER.unpack_from(data)
    check_pixels(width, height, max(n_channels * depth / 8, USUAL_BYTES_PER_PIXEL))
    try:
        document = PSDImage.open(io.BytesIO(data))
        image = document.topil(apply_icc=False)
    except (ValueError, OSError, AssertionError, struct.error):
        return Image.open(io.BytesIO(data), formats=["PSD"])
    if image is None:
        raise Undecodable("it has only layers. Save it from Photoshop with 'Maximize compatibility'")
    image.info["icc_profile"] = document.image_resources.get_data(_PROFILE)
    return image
