"""Image files to upright RGB pixels at the working size, by the cheapest decode that serves.

A file's first bytes say what it is. Only a RAW file needs its name, as many look like TIFF.
"""

import io
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from tagprop.collection import xmp
from tagprop.collection.decoding import heif, jpeg, jxl, psd, raw, tiff
from tagprop.collection.decoding.colours import in_srgb
from tagprop.collection.decoding.limits import MOST_PIXELS, Undecodable, as_undecodable, check_pixels
from tagprop.collection.decoding.samples import eight_bits
from tagprop.compiled import Array

LEAST_SIDE = 16  # Thinner images are stretched, so that a patch fits.

_VERSION = 2  # Raise it when more files can be read, so that the skipped ones are tried again.
_COARSE = 0.9  # A preview's sides are rounded, so one that is meant for a size may fall just short.
_MOST_COMPARED_SIDE = 4096
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000"]
_READABLE = ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .gif .bmp .avif .ppm .pgm .jp2 .jxl .psd .psb"
# Listed too, so that their owner learns why they get no tags.
_UNREADABLE = ".xcf .exr .svg"
IMAGE_SUFFIXES = frozenset([*_READABLE.split(), *heif.SUFFIXES, *raw.SUFFIXES, *_UNREADABLE.split()])
_NEVER_RAW = (jpeg.MAGIC, b"\x89PNG", b"RIFF", b"GIF8", psd.MAGIC, *jxl.MAGIC)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Our own limits are checked on every image, and odd metadata is no reason to fill a log.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
# Pillow refuses a whole picture for a megabyte of text. XMP may be there in hexadecimal digits.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 3 * xmp.MOST_BYTES)


def is_raw(name: str) -> bool:
    return "." + name.rpartition(".")[2].lower() in raw.SUFFIXES


@cache
def _formats() -> list[str]:
    if find_spec("pillow_heif") is None:
        return _FORMATS
    import pillow_heif

    pillow_heif.register_heif_opener(decode_threads=1, depth_images=False, aux_images=False)
    return [*_FORMATS, "HEIF"]


def open_header(file: IO[bytes], name: str) -> Image.Image:
    """With Pillow, which reads no pixel yet."""
    file.seek(0)
    if not (start := file.read(12)):
        raise Undecodable("the file is empty")
    try:
        image = Image.open(file, formats=_formats())
    except Image.DecompressionBombError:
        # Pillow's limit is the whole process's. These two formats need less than it reckons.
        if not (start.startswith(jpeg.MAGIC) or (start[4:] in heif.BRANDS and "HEIF" in _formats())):
            raise
        file.seek(0)
        image = Image.OPEN["JPEG" if start.startswith(jpeg.MAGIC) else "HEIF"][0](file, "")
    except UnidentifiedImageError:
        if (name.lower().endswith(heif.SUFFIXES) or start[4:] in heif.BRANDS) and "HEIF" not in _formats():
            raise Undecodable('HEIC needs an extra: pip install ".[heic]"') from None
        raise
    if image.format in ("JPEG", "MPO"):
        check_pixels(*image.size, jpeg.bytes_a_pixel(image))
    elif image.format == "HEIF":
        check_pixels(*image.size, heif.BYTES_A_PIXEL)
    else:
        check_pixels(*image.size)
    return image


def decode(
    data: bytes, longer_side: int, name: str = "", coarse: bool = False, managed: bool = True
) -> Array:
    """Height × width × 3, as uint8. `coarse` takes the smallest scale or preview that has enough pixels.

    `managed` is the setting `colour_profiles`. Without it, what release 0.1.0 could read has the same pixels.
    """
    with as_undecodable():
        try:
            return _pixels(_open(data, name, managed), longer_side, coarse, managed)
        except OSError:
            if not (data.startswith(jpeg.MAGIC) and _has_every_pixel(data, longer_side)):
                raise
            return _pixels(
                open_header(io.BytesIO(next(jpeg.completions(data))), name), longer_side, coarse, managed
            )


def _has_every_pixel(data: bytes, longer_side: int) -> bool:
    """Of a JPEG that lacks its end. A progressive one's last scans show only at its full size."""
    one, other = (open_header(io.BytesIO(whole), "") for whole in jpeg.completions(data))
    side = min(max(one.size), _MOST_COMPARED_SIDE) if one.info.get("progressive") else longer_side
    return np.array_equal(_pixels(one, side, False, False), _pixels(other, side, False, False))


def _open(data: bytes, name: str, managed: bool) -> Image.Image:
    may_be_raw = bool(data) and not data.startswith(_NEVER_RAW) and data[4:12] not in heif.BRANDS
    if may_be_raw and is_raw(name):
        if find_spec("rawpy") is None:
            raise Undecodable('camera RAW needs an extra: pip install ".[raw]"')
        if (image := raw.picture(data)) is not None:
            return image
    try:
        return _open_by_content(data, name, managed)
    except (UnidentifiedImageError, Undecodable):
        if may_be_raw and not is_raw(name) and find_spec("rawpy"):
            with suppress(Undecodable), as_undecodable():
                if (image := raw.picture(data)) is not None:
                    return image
        raise


def _open_by_content(data: bytes, name: str, managed: bool) -> Image.Image:
    if data.startswith(psd.MAGIC):
        return psd.picture(data)
    if data.startswith(jxl.MAGIC):
        return jxl.picture(data)
    if data.startswith(tiff.MAGIC):
        with suppress(OSError, ValueError, KeyError):
            if tiff.is_plain(image := open_header(io.BytesIO(data), name)) or not managed:
                return image
        return tiff.picture(data)
    image = open_header(io.BytesIO(data), name)
    return (
        heif.large_picture(data)
        if image.format == "HEIF" and image.width * image.height > MOST_PIXELS
        else image
    )


def _pixels(image: Image.Image, longer_side: int, coarse: bool, managed: bool) -> Array:
    with image:
        ratio = longer_side / max(image.size)
        width, height = (max(LEAST_SIDE, round(side * ratio)) for side in image.size)
        # Twice the target keeps the JPEG decoder's own coarse scaling from showing in the descriptors.
        spare = _COARSE if coarse else 2
        image.draft("RGB", (round(spare * width), round(spare * height)))
        before = image.size
        image.load()
        if image.size != before:  # The TIFF decoder turns the image itself.
            width, height = height, width
        profile = image.info.get("icc_profile") if managed else None
        plain = image if profile and image.mode == "CMYK" else _plain(image, managed)
        small = _on_white(
            in_srgb(plain.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2), profile)
        )
        turn = _UPRIGHT.get(_orientation(image))
        return np.asarray(small if turn is None else small.transpose(turn))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (ValueError, TypeError, SyntaxError, OSError):  # Broken EXIF should not cost a good picture.
        return 1


def _plain(image: Image.Image, managed: bool) -> Image.Image:
    """Eight bits a channel, in a mode that can be resized."""
    if image.mode.startswith("I") or image.mode == "F":
        return _deep_grey(image, managed)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image, managed: bool) -> Image.Image:
    """Pillow would clip these to white."""
    values = np.nan_to_num(np.asarray(image))
    if managed:
        samples = values if image.mode == "F" else values.astype(np.uint16, copy=False)
        grey = Image.fromarray(eight_bits(samples, may_be_sparse=True))
    else:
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
    return f"{_VERSION} pillow {Image.__version__} {' '.join(_formats())} {'RAW' * bool(find_spec('rawpy'))}"
