"""Decoding an image file to upright RGB pixels at the working size, as cheaply as its format allows.

A file's first bytes identify its format. Only a camera RAW file is known by its name, as many look like TIFF.
"""

import io
import struct
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from tagprop.compiled import Array
from tagprop.sources.decoding import heif, jpeg, jxl, png, psd, raw, tiff
from tagprop.sources.decoding.colours import apply_profile
from tagprop.sources.decoding.limits import MAX_PIXELS, MIN_SIDE, Undecodable, as_undecodable, check_pixels
from tagprop.sources.decoding.samples import to_eight_bits
from tagprop.sources.decoding.transparency import on_background
from tagprop.sources.xmp import packets

# Raise this when a readable file gets other pixels, and let `may_have_been_misread` tell such files.
READING_VERSION = 2

_VERSION = 3  # Raise this when more files can be read, so that the skipped ones are tried again.
_COARSE_SCALE = 0.9  # A preview's sides are rounded, so it may be just under the size wanted.
_MAX_COMPARED_SIDE = 4096
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000"]
_READABLE = ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .gif .bmp .avif .ppm .pgm .jp2 .jxl .psd .psb"
# These files count as images too, so that their owner learns why they get no tags.
_UNREADABLE = ".xcf .exr .svg"
IMAGE_SUFFIXES = frozenset([*_READABLE.split(), *heif.SUFFIXES, *raw.SUFFIXES, *_UNREADABLE.split()])
_NEVER_RAW = (jpeg.MAGIC, png.MAGIC, b"RIFF", b"GIF8", psd.MAGIC, *jxl.MAGIC)


# Our own limits are checked on every image, and odd metadata is no reason to fill a log.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
# Pillow refuses a whole picture for a megabyte of text. XMP may be there in hexadecimal digits.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 3 * packets.MAX_BYTES)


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
    """Open an image with Pillow and check its size against our limits. No pixel is read yet."""
    file.seek(0)
    if not (start := file.read(12)):
        raise Undecodable("the file is empty")
    try:
        image = Image.open(file, formats=_formats())
    except Image.DecompressionBombError:
        # Pillow's limit is the whole process's. JPEG and HEIF need less memory than it assumes.
        if not (start.startswith(jpeg.MAGIC) or (start[4:] in heif.BRANDS and "HEIF" in _formats())):
            raise
        file.seek(0)
        image = Image.OPEN["JPEG" if start.startswith(jpeg.MAGIC) else "HEIF"][0](file, "")
    except (OSError, ValueError):
        if start.startswith(png.MAGIC):
            file.seek(0)
            image = Image.open(io.BytesIO(png.essential_chunks(file.read())), formats=["PNG"])
        elif (name.lower().endswith(heif.SUFFIXES) or start[4:] in heif.BRANDS) and "HEIF" not in _formats():
            raise Undecodable('HEIC needs an extra: pip install ".[heic]"') from None
        else:
            raise
    if image.format in ("JPEG", "MPO"):
        check_pixels(*image.size, jpeg.bytes_per_pixel(image))
    elif image.format == "HEIF":
        check_pixels(*image.size, heif.BYTES_PER_PIXEL)
    else:
        check_pixels(*image.size)
    return image


def decode(
    data: bytes, longer_side: int, name: str = "", coarse: bool = False, managed: bool = True
) -> Array:
    """Decode a file's bytes to sRGB pixels (height × width × 3, uint8), scaled to `longer_side`.

    `coarse` takes the smallest JPEG scale or preview that has enough pixels. `managed` applies the file's ICC
    profile. A damaged file is repaired if it has all its pixels, and otherwise raises `Undecodable`.

    >>> decode(b"P5 2 1 255 ab", longer_side=64).shape
    (32, 64, 3)
    """
    with as_undecodable():
        try:
            if data.startswith(jpeg.MAGIC) and jpeg.lacks_end_marker(data):
                raise OSError("its pixels end early")
            return resized_pixels(_open(data, name), longer_side, coarse, managed)
        except (OSError, ValueError, SyntaxError, struct.error):
            if data.startswith(png.MAGIC):
                repaired = png.essential_chunks(data)
            elif data.startswith(jpeg.MAGIC) and _has_every_pixel(data, longer_side):
                repaired = next(jpeg.with_dummy_endings(data))
            else:
                raise
            return resized_pixels(open_header(io.BytesIO(repaired), name), longer_side, coarse, managed)


def _has_every_pixel(data: bytes, longer_side: int) -> bool:
    """Whether a JPEG without an end marker is complete: then no made-up ending changes its pixels."""
    one, other = (open_header(io.BytesIO(whole), "") for whole in jpeg.with_dummy_endings(data))
    # The last scans of a progressive JPEG show only at its full size.
    side = min(max(one.size), _MAX_COMPARED_SIDE) if one.info.get("progressive") else longer_side
    return np.array_equal(resized_pixels(one, side, False, False), resized_pixels(other, side, False, False))


def _open(data: bytes, name: str) -> Image.Image:
    """Try LibRaw first for a file that is named like camera RAW, and last for any other."""
    is_other_format = data.startswith(_NEVER_RAW) or data[4:12] in heif.BRANDS
    may_be_raw = bool(data) and not is_other_format and not raw.only_shares_suffix(data, name)
    if may_be_raw and is_raw(name):
        if find_spec("rawpy") is None:
            raise Undecodable('camera RAW needs an extra: pip install ".[raw]"')
        if (image := raw.open_image(data)) is not None:
            return image
    try:
        return _open_by_content(data, name)
    except (UnidentifiedImageError, Undecodable):
        if may_be_raw and not is_raw(name) and find_spec("rawpy"):
            with suppress(Undecodable), as_undecodable():
                if (image := raw.open_image(data)) is not None:
                    return image
        raise


def _open_by_content(data: bytes, name: str) -> Image.Image:
    if data.startswith(psd.MAGIC):
        return psd.open_image(data)
    if data.startswith(jxl.MAGIC):
        return jxl.open_image(data)
    if data.startswith(tiff.MAGIC):
        with suppress(OSError, ValueError, KeyError):
            if tiff.suits_pillow(image := open_header(io.BytesIO(data), name)):
                return image
        return tiff.open_image(data)
    image = open_header(io.BytesIO(data), name)
    if image.format == "HEIF" and image.width * image.height > MAX_PIXELS:
        return heif.open_large_image(data)
    return image


def resized_pixels(image: Image.Image, longer_side: int, coarse: bool, managed: bool) -> Array:
    with image:
        ratio = longer_side / max(image.size)
        width, height = (max(MIN_SIDE, round(side * ratio)) for side in image.size)
        # Twice the target keeps the JPEG decoder's own coarse scaling from showing in the descriptors.
        scale = _COARSE_SCALE if coarse else 2
        image.draft("RGB", (round(scale * width), round(scale * height)))
        before = image.size
        image.load()
        if image.size != before:  # The TIFF decoder turns the image itself.
            width, height = height, width
        profile = image.info.get("icc_profile") if managed else None
        plain = image if profile and image.mode == "CMYK" else _to_eight_bit_mode(image)
        small = plain.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)
        small = on_background(apply_profile(small, profile))
        small.info.clear()  # Pillow would write the file's other metadata again, which may be broken.
        small.getexif()[ExifTags.Base.Orientation] = _orientation(image)
        return np.asarray(ImageOps.exif_transpose(small))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (ValueError, TypeError, SyntaxError, OSError):  # Broken EXIF should not cost a good picture.
        return 1


def _to_eight_bit_mode(image: Image.Image) -> Image.Image:
    """Convert to L, RGB or RGBA, which Pillow can resize smoothly."""
    if _is_deep_grey(image):
        return _scale_deep_grey(image)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _scale_deep_grey(image: Image.Image) -> Image.Image:
    """Scale 16-bit or floating-point grey to eight bits. Pillow's own conversion clips it to white."""
    values = np.nan_to_num(np.asarray(image))
    samples = values if image.mode == "F" else values.astype(np.uint16, copy=False)
    grey = Image.fromarray(to_eight_bits(samples, may_be_sparse=True))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]).convert("L"))
    return grey


def upright_size(data: bytes, name: str) -> tuple[int, int]:
    with _open(data, name) as image:
        if image.format == "TIFF":  # Its decoder turns the image itself.
            image.load()
        return (image.height, image.width) if _orientation(image) in (5, 6, 7, 8) else image.size


def scaled(rgb: Array, longer_side: int) -> Array:
    same = max(rgb.shape[:2]) == longer_side
    return rgb if same else resized_pixels(Image.fromarray(rgb), longer_side, False, False)


def may_have_been_misread(file: IO[bytes], name: str) -> bool:
    """Whether an earlier `READING_VERSION` may have given other pixels. Only the header is read."""
    if is_raw(name) or file.read(len(jpeg.MAGIC)) == jpeg.MAGIC:
        return False
    try:
        with as_undecodable():
            image = open_header(file, name)
            is_unusual_tiff = image.format == "TIFF" and not tiff.suits_pillow(image)
            return is_unusual_tiff or _is_deep_grey(image) or image.has_transparency_data
    except Undecodable:  # JPEG XL, Photoshop's files, and the kinds of TIFF that Pillow does not know.
        return True


def decoders() -> str:
    return f"{_VERSION} pillow {Image.__version__} {' '.join(_formats())} {'RAW' * bool(find_spec('rawpy'))}"
