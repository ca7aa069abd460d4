"""The limits on an image, and the error for one that cannot be decoded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, UnidentifiedImageError

MIN_SIDE = 16  # Thinner images are stretched, so that a patch fits.
MAX_BYTES = 2**30
MAX_DECODING_BYTES = 1_200_000_000
USUAL_BYTES_PER_PIXEL = 8  # Four channels, and a copy.
MAX_PIXELS = MAX_DECODING_BYTES // USUAL_BYTES_PER_PIXEL


class Undecodable(Exception):
    """The file itself is broken, unsupported or too large, so reading it again would not help."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Undecodable(f"the file has {size:,} bytes, past the limit of {MAX_BYTES:,}")


def check_pixels(width: int, height: int, bytes_per_pixel: float = USUAL_BYTES_PER_PIXEL) -> None:
    if width * height > (max_pixels := int(MAX_DECODING_BYTES / bytes_per_pixel)):
        raise Undecodable(f"{width}×{height} is past the limit of {max_pixels:,} pixels for its kind")


@contextmanager
def as_undecodable() -> Iterator[None]:
    """Turn the many kinds of error that decoders raise on broken files into `Undecodable`."""
    try:
        yield
    except (Undecodable, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Undecodable(f"the image is past the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise Undecodable("not an image in a format that can be read") from None
    except Exception as error:
        without_bytes = re.sub(r" \(?(chunk |bad header checksum in )?b(['\"]).*", "", str(error))
        raise Undecodable(f"cut off or damaged: {without_bytes}") from None
