"""Image files to upright RGB pixels at the working size, by the cheapest decode that serves."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tagprop.collection import raw
from tagprop.compiled import Array

MOST_PIXELS = 150_000_000
MOST_BYTES = 2**30
LEAST_SIDE = 16  # Thinner images are stretched, so that a patch fits.

_COARSE = 0.9  # A preview's sides are rounded, so one that is meant for a size may fall just short.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "PPM"]
_READABLE = ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .gif .bmp .avif .ppm .pgm"
_HEIC = (".heic", ".heif", ".hif")
# Listed too, so that their owner learns why they get no tags.
_UNREADABLE = ".jxl .psd .jp2 .xcf .exr .svg"
IMAGE_SUFFIXES = frozenset([*_READABLE.split(), *_HEIC, *raw.SUFFIXES, *_UNREADABLE.split()])

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MOST_PIXELS is checked on every image, and odd metadata is no reason to fill a log.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")


class Undecodable(Exception):
    """The fault is in the bytes, so reading them again would not help."""


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Undecodable(f"the file has {size:,} bytes, past the limit of {MOST_BYTES:,}")


def is_raw(name: str) -> bool:
    return "." + name.rpartition(".")[2].lower() in raw.SUFFIXES


@cache
def _formats() -> list[str]:
    if find_spec("pillow_heif") is None:
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener(decode_threads=1, depth_images=False, aux_images=False)
    return [*_FORMATS, "HEIF"]


def _open(file: IO[bytes], name: str, preview: bool) -> Image.Image:
    if not file.read(1):
        raise Undecodable("the file is empty")
    file.seek(0)
    if preview and is_raw(name):
        if find_spec("rawpy") is None:
            raise Undecodable('camera RAW needs an extra: pip install ".[raw]"')
        return raw.preview(file.read())
    try:
        return Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        if name.lower().endswith(_HEIC) and "HEIF" not in _formats():
            raise Undecodable('HEIC needs an extra: pip install ".[heic]"') from None
        raise


@contextmanager
def opened(file: IO[bytes], name: str, preview: bool = False) -> Iterator[Image.Image]:
    """The image with only its header read. Any failure inside the block becomes `Undecodable`."""
    too_large = f"past the limit of {MOST_PIXELS:,} pixels"
    try:
        with _open(file, name, preview) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Undecodable(f"{image.width}×{image.height} is {too_large}")
            yield image
    except (Undecodable, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Undecodable(f"the image is {too_large}") from None
    except UnidentifiedImageError:
        raise Undecodable("not an image in a format that can be read") from None
    except Exception as error:  # Decoders raise errors of every kind on broken files.
        cause = re.sub(
            r" \(?(chunk |bad header checksum in )?b(['\"]).*", "", str(error)
        )  # Less any raw bytes.
        raise Undecodable(f"cut off or damaged: {cause}") from None


def decode(data: bytes, longer_side: int, name: str = "", coarse: bool = False) -> Array:
    """Height × width × 3, as uint8. Only a RAW file needs its name, as many look like TIFF.

    `coarse` takes the smallest scale or preview that has enough pixels.
    """
    with opened(io.BytesIO(data), name, preview=True) as image:
        ratio = longer_side / max(image.size)
        width, height = (max(LEAST_SIDE, round(side * ratio)) for side in image.size)
        # Twice the target keeps the JPEG decoder's own coarse scaling from showing in the descriptors.
        spare = _COARSE if coarse else 2
        image.draft("RGB", (round(spare * width), round(spare * height)))
        before = image.size
        image.load()
        if image.size != before:  # The TIFF decoder turns the image itself.
            width, height = height, width
        small = _on_white(_plain(image).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))
        turn = _UPRIGHT.get(_orientation(image))
        return np.asarray(small if turn is None else small.transpose(turn))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (ValueError, TypeError, SyntaxError, OSError):  # Broken EXIF should not cost a good picture.
        return 1


def _plain(image: Image.Image) -> Image.Image:
    """Eight bits a channel, in a mode that can be resized."""
    if image.mode.startswith("I") or image.mode == "F":
        return _deep_grey(image)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> Image.Image:
    """Pillow would clip these to white. Sensors often fill only 10 to 14 of the 16 bits."""
    values = np.nan_to_num(np.asarray(image))
    peak = float(values.max())
    white = 1.0 if image.mode == "F" and peak <= 1 else 2 ** max(int(peak).bit_length(), 8) - 1
    grey = Image.fromarray(np.clip(values * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]).convert("L"))
    return grey


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode in ("RGBA", "LA"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail(data: bytes, longer_side: int, name: str) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(decode(data, longer_side, name)).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def decoders() -> str:
    """Changes when a file that could not be decoded may have become readable."""
    return f"pillow {Image.__version__} {' '.join(_formats())} {'RAW' * bool(find_spec('rawpy'))}"
