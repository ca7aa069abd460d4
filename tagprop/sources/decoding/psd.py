"""Photoshop's files, through the merged picture that they hold beside their layers."""

import io
import logging
import struct

from PIL import Image

from tagprop.sources.decoding.limits import USUAL_BYTES_A_PIXEL, Undecodable, check_pixels

MAGIC = b"8BPS"
HEADER = struct.Struct(">12xHIIH2x")  # Channels, height, width and depth.
_PROFILE = 1039

logging.getLogger("psd_tools").setLevel(logging.CRITICAL)


def picture(data: bytes) -> Image.Image:
    """psd-tools knows every depth, and which channel is transparency. Pillow is more forgiving."""
    from psd_tools import PSDImage

    n_channels, height, width, depth = HEADER.unpack_from(data)
    check_pixels(width, height, max(n_channels * depth / 8, USUAL_BYTES_A_PIXEL))
    try:
        document = PSDImage.open(io.BytesIO(data))
        image = document.topil(apply_icc=False)
    except (ValueError, OSError, AssertionError, struct.error):
        return Image.open(io.BytesIO(data), formats=["PSD"])
    if image is None:
        raise Undecodable("it has only layers. Save it from Photoshop with 'Maximize compatibility'")
    image.info["icc_profile"] = document.image_resources.get_data(_PROFILE)
    return image
