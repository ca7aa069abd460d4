"""Image files to upright RGB pixels at the working size, by the cheapest decode that serves.

A file's first bytes say what it is. Only a RAW file needs its name, as many look like TIFF.
"""

import io
import struct
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import IO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from tagprop.compiled import Array
from tagprop.sources.decoding import heif, jpeg, jxl, png, psd, raw, tiff
from tagprop.sources.decoding.colours import in_srgb
from tagprop.sources.decoding.limits import MAX_PIXELS, Undecodable, as_undecodable, check_pixels
from tagprop.sources.decoding.samples import eight_bits
from tagprop.sources.decoding.transparency import on_background
from tagprop.sources.xmp import packets

MIN_SIDE = 16  # Thinner images are stretched, so that a patch fits.
# Raise it when a readable file gets other pixels, and let `may_have_been_misread` tell such files.
READING_VERSION = 2

_VERSION = 3  # Raise it when more files can be read, so that the skipped ones are tried again.
_COARSE = 0.9  # A preview's sides are rounded, so one that is meant for a size may fall just short.
_MAX_COMPARED_SIDE = 4096
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "PPM", "JPEG2000"]
_READABLE = ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .webp .gif .bmp .avif .ppm .pgm .jp2 .jxl .psd .psb"
# Listed too, so that their owner learns why they get no tags.
_UNREADABLE = ".xcf .exr .svg"
IMAGE_SUFFIXES = frozenset([*_READABLE.split(), *heif.SUFFIXES, *raw.SUFFIXES, *_UNREADABLE.split()])
_NEVER_RAW = (jpeg.MAGIC, png.MAGIC, b"RIFF", b"GIF8", psd.MAGIC, *jxl.MAGIC)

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
    except (OSError, ValueError):
        if start.startswith(png.MAGIC):
            file.seek(0)
            image = Image.open(io.BytesIO(png.essentials(file.read())), formats=["PNG"])
        elif (name.lower().endswith(heif.SUFFIXES) or start[4:] in heif.BRANDS) and "HEIF" not in _formats():
            raise Undecodable('HEIC needs an extra: pip install ".[heic]"') from None
        else:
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

    `managed` is the setting `colour_profiles`.
    """
    with as_undecodable():
        try:
            if data.startswith(jpeg.MAGIC) and jpeg.lacks_end(data):  # Mended below, if it has every pixel.
                raise OSError("its pixels end early")
            return _pixels(_open(data, name), longer_side, coarse, managed)
        except (OSError, ValueError, SyntaxError, struct.error):
            if data.startswith(png.MAGIC):
                mended = png.essentials(data)
            elif data.startswith(jpeg.MAGIC) and _has_every_pixel(data, longer_side):
                mended = next(jpeg.completions(data))
            else:
                raise
            return _pixels(open_header(io.BytesIO(mended), name), longer_side, coarse, managed)


def _has_every_pixel(data: bytes, longer_side: int) -> bool:
    """Of a JPEG that lacks its end. A progressive one's last scans show only at its full size."""
    one, other = (open_header(io.BytesIO(whole), "") for whole in jpeg.completions(data))
    side = min(max(one.size), _MAX_COMPARED_SIDE) if one.info.get("progressive") else longer_side
    return np.array_equal(_pixels(one, side, False, False), _pixels(other, side, False, False))


def _open(data: bytes, name: str) -> Image.Image:
    may_be_raw = bool(data) and not data.startswith(_NEVER_RAW) and data[4:12] not in heif.BRANDS
    may_be_raw = may_be_raw and not raw.is_other_data(data, name)
    if may_be_raw and is_raw(name):
        if find_spec("rawpy") is None:
            raise Undecodable('camera RAW needs an extra: pip install ".[raw]"')
        if (image := raw.picture(data)) is not None:
            return image
    try:
        return _open_by_content(data, name)
    except (UnidentifiedImageError, Undecodable):
        if may_be_raw and not is_raw(name) and find_spec("rawpy"):
            with suppress(Undecodable), as_undecodable():
                if (image := raw.picture(data)) is not None:
                    return image
        raise


def _open_by_content(data: bytes, name: str) -> Image.Image:
    if data.startswith(psd.MAGIC):
        return psd.picture(data)
    if data.startswith(jxl.MAGIC):
        return jxl.picture(data)
    if data.startswith(tiff.MAGIC):
        with suppress(OSError, ValueError, KeyError):
            if tiff.is_plain(image := open_header(io.BytesIO(data), name)):
                return image
        return tiff.picture(data)
    image = open_header(io.BytesIO(data), name)
    return (
        heif.large_picture(data)
        if image.format == "HEIF" and image.width * image.height > MAX_PIXELS
        else image
    )


def _pixels(image: Image.Image, longer_side: int, coarse: bool, managed: bool) -> Array:
    with image:
        ratio = longer_side / max(image.size)
        width, height = (max(MIN_SIDE, round(side * ratio)) for side in image.size)
        # Twice the target keeps the JPEG decoder's own coarse scaling from showing in the descriptors.
        spare = _COARSE if coarse else 2
        image.draft("RGB", (round(spare * width), round(spare * height)))
        before = image.size
        image.load()
        if image.size != before:  # The TIFF decoder turns the image itself.
            width, height = height, width
        profile = image.info.get("icc_profile") if managed else None
        plain = image if profile and image.mode == "CMYK" else _plain(image)
        small = on_background(
            in_srgb(plain.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2), profile)
        )
        turn = _UPRIGHT.get(_orientation(image))
        return np.asarray(small if turn is None else small.transpose(turn))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (ValueError, TypeError, SyntaxError, OSError):  # Broken EXIF should not cost a good picture.
        return 1


def _plain(image: Image.Image) -> Image.Image:
    """Eight bits a channel, in a mode that can be resized."""
    if _is_deep_grey(image):
        return _deep_grey(image)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("L", "1") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _deep_grey(image: Image.Image) -> Image.Image:
    """Pillow would clip these to white."""
    values = np.nan_to_num(np.asarray(image))
    samples = values if image.mode == "F" else values.astype(np.uint16, copy=False)
    grey = Image.fromarray(eight_bits(samples, may_be_sparse=True))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]).convert("L"))
    return grey


def thumbnail(data: bytes, longer_side: int, name: str) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(decode(data, longer_side, name)).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def may_have_been_misread(file: IO[bytes], name: str) -> bool:
    """Whether an earlier `READING_VERSION` may have given other pixels. Only the header is read."""
    if is_raw(name) or file.read(len(jpeg.MAGIC)) == jpeg.MAGIC:
        return False
    try:
        with as_undecodable():
            image = open_header(file, name)
            is_unusual_tiff = image.format == "TIFF" and not tiff.is_plain(image)
            return is_unusual_tiff or _is_deep_grey(image) or image.has_transparency_data
    except Undecodable:  # JPEG XL, Photoshop's files, and the kinds of TIFF that Pillow does not know.
        return True


def decoders() -> str:
    """Changes when a file that could not be decoded may have become readable."""
    return f"{_VERSION} pillow {Image.__version__} {' '.join(_formats())} {'RAW' * bool(find_spec('rawpy'))}"
