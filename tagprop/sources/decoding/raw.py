"""Decoding camera RAW files through their embedded previews, which needs the `raw` extra."""

import io
from typing import Any

from PIL import ExifTags, Image

from tagprop.sources.decoding.limits import check_pixels

_SUFFIXES = """.3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf
.raw .rw2 .rwl .sr2 .srf .srw .x3f"""
SUFFIXES = frozenset(_SUFFIXES.split())

# Sound, disks, instruments and games use these suffixes too. A camera's file begins with a byte order.
_SHARED_SUFFIXES, _BYTE_ORDERS = (".dcr", ".erf", ".mos", ".raw", ".srf"), (b"II", b"MM")
_ORIENTATION_BY_FLIP = {3: 3, 5: 8, 6: 6}
_BYTES_PER_PIXEL = 5  # The mosaic, and four channels at half its size.


def only_shares_suffix(data: bytes, name: str) -> bool:
    """Whether a file has a RAW suffix but holds other data, which LibRaw might take for a photo."""
    return name.lower().endswith(_SHARED_SUFFIXES) and not data.startswith(_BYTE_ORDERS)


def open_image(data: bytes) -> Image.Image | None:
    """Open the preview, or develop a file that has none. Return None if LibRaw does not know the format."""
    import rawpy

    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            try:
                return _preview(raw)
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                check_pixels(raw.sizes.raw_width, raw.sizes.raw_height, _BYTES_PER_PIXEL)
                return Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True).squeeze())
    except rawpy.LibRawFileUnsupportedError:
        return None


def _preview(raw: Any) -> Image.Image:
    thumbnail, flip = raw.extract_thumb(), raw.sizes.flip
    if isinstance(thumbnail.data, bytes):
        image: Image.Image = Image.open(io.BytesIO(thumbnail.data), formats=["JPEG"])
    else:
        image = Image.fromarray(thumbnail.data)
    # Many cameras note the orientation only in the RAW file, and not in its preview.
    if flip in _ORIENTATION_BY_FLIP:
        image.getexif()[ExifTags.Base.Orientation] = _ORIENTATION_BY_FLIP[flip]
    return image
