"""JPEG XL, through the libjxl of imagecodecs."""

import io

import numpy as np
from PIL import Image

from tagprop.collection.decoding.boxes import boxes_in
from tagprop.collection.decoding.limits import check_pixels
from tagprop.collection.decoding.samples import as_image, eight_bits, thinned

CONTAINER = b"\0\0\0\x0cJXL "
MAGIC = (b"\xff\x0a", CONTAINER)
_BYTES_A_PIXEL = 16
_SIDE_BITS = (9, 13, 18, 30)
_RATIOS = (1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)


def picture(data: bytes) -> Image.Image:
    import imagecodecs

    check_pixels(*size_of(data), _BYTES_A_PIXEL)
    samples = np.atleast_3d(imagecodecs.jpegxl_decode(data, index=0, numthreads=1))[..., :4]
    return as_image(
        ("L", "LA", "RGB", "RGBA")[samples.shape[2] - 1], eight_bits(thinned(samples), may_be_sparse=True)
    )


def size_of(data: bytes) -> tuple[int, int]:
    """The width and the height, which the library tells only once it has decoded every pixel."""
    start = 0
    if data.startswith(CONTAINER):
        file = io.BytesIO(data)
        starts = (
            file.tell() + 4 * (kind == b"jxlp") for kind, _ in boxes_in(file) if kind in (b"jxlc", b"jxlp")
        )
        start = next(starts, len(data))
    header = int.from_bytes(data[start + 2 : start + 12], "little")

    def take(n_bits: int) -> int:
        nonlocal header
        header, value = divmod(header, 2**n_bits)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take(_SIDE_BITS[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), take(3)
    return int(height * _RATIOS[ratio - 1]) if ratio else side(), height
