"""Extracting the blocks of XMP, IPTC and EXIF from each format of image file. No pixel is decoded."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from PIL import ExifTags, Image

from tagprop.sources.decoding import films, images, jxl, psd, tiff
from tagprop.sources.decoding.boxes import boxes_in
from tagprop.sources.decoding.limits import Undecodable, as_undecodable
from tagprop.sources.metadata import film_metadata
from tagprop.sources.xmp import packets

_TIFF_OF_RAW = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0")  # Olympus and Panasonic vary TIFF's first bytes.
_FUJI, _FUJI_PREVIEW_AT = b"FUJIFILMCCD-RAW", 84
_CANON, _CANON_XMP = b"ftypcrx ", bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CANON_EXIF = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_MINOLTA, _MINOLTA_EXIF = b"\0MRM", b"\0TTW"
_JPEG_XMP, _JPEG_EXTENSION = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_JPEG_PHOTOSHOP = b"Photoshop 3.0\0"
_PNG_XMP, _GIF_XMP = b"XML:com.adobe.xmp", b"\x0bXMP DataXMP"
_IPTC_RESOURCE, _EXIF_RESOURCE, _XMP_RESOURCE = 1028, 1058, 1060
_TIFF_BLOCKS = (ExifTags.Base.XMLPacket, ExifTags.Base.IPTCNAA, ExifTags.Base.ImageResources)
_ODD_METADATA = (SyntaxError, OSError, ValueError, TypeError, KeyError, OverflowError, struct.error)


@dataclass
class Blocks:
    xmp: list[bytes] = field(default_factory=list)  # The main packet, and any extension.
    iptc: bytes = b""
    exif: dict[int, Any] = field(default_factory=dict)  # The tags of IFD0 and of the EXIF IFD.
    is_big_endian: bool = False  # The byte order of the EXIF.
    gps: dict[int, Any] = field(default_factory=dict)  # The tags of the GPS IFD.
    size: tuple[int, ...] = ()  # In pixels, where reading the metadata shows it.
    problem: str = ""  # Why XMP that is there was not read.

    @contextmanager
    def reading_xmp(self) -> Iterator[None]:
        """Note broken XMP in `problem`, and go on with the rest of the metadata."""
        try:
            yield
        except (packets.BrokenXmp, zlib.error, ValueError) as error:
            self.problem = str(error)


def blocks_in(file: IO[bytes], name: str) -> Blocks:
    """Extract a file's metadata, by the format that its first bytes show. May raise `Undecodable`."""
    file.seek(0)
    start, blocks = file.read(16), Blocks()
    if films.is_film(name):
        return _from_film(file)
    try:
        with as_undecodable():
            if start.startswith((*tiff.MAGIC, *_TIFF_OF_RAW)):
                _from_tiff(blocks, file, start)
            elif start.startswith(psd.MAGIC):
                _from_psd(blocks, file)
            elif start.startswith(jxl.CONTAINER) or start[4:12] == _CANON:
                _from_boxes(blocks, file)
            elif start.startswith(_FUJI):
                file.seek(_FUJI_PREVIEW_AT)
                offset, length = struct.unpack(">II", file.read(8))
                file.seek(offset)
                _from_pillow(blocks, io.BytesIO(file.read(min(length, packets.MAX_BYTES))), "")
            elif start.startswith(_MINOLTA):
                _from_minolta(blocks, file)
            elif not start.startswith(jxl.MAGIC):
                _from_pillow(blocks, file, name)
    except Undecodable:
        if not images.is_raw(name):  # LibRaw may have a picture for it all the same.
            raise
    return blocks


def _from_film(file: IO[bytes]) -> Blocks:
    blocks = Blocks()
    with blocks.reading_xmp():
        blocks.xmp = [film_metadata.xmp_in(file)]
    has_xmp_date = b"CreateDate" in b"".join(blocks.xmp)
    blocks.exif, blocks.gps, blocks.size = film_metadata.container_tags(file, has_xmp_date)
    return blocks


def _from_pillow(blocks: Blocks, file: IO[bytes], name: str) -> None:
    image: Any = images.open_header(file, name)
    blocks.size = image.size
    if image.format == "PNG":  # Pillow would decode the pixels to reach the chunks after them.
        with suppress(zlib.error, ValueError):
            _take_exif_bytes(blocks, _png_exif(file))
    else:
        with suppress(*_ODD_METADATA):
            _take_exif(blocks, image.getexif())
    with blocks.reading_xmp():
        if image.format in ("JPEG", "MPO"):
            _from_jpeg_segments(blocks, [data for _, data in image.applist])
        elif image.format == "PNG":
            with suppress(packets.BrokenXmp, zlib.error, ValueError):
                profile = _png_profile(file, b"iptc") or _png_profile(file, b"8bim")
                blocks.iptc = _iptc_among(profile, default=profile)
            blocks.xmp = [_png_text(file, _PNG_XMP) or _png_profile(file, b"xmp")]
        elif image.format == "GIF":
            file.seek(0)
            blocks.xmp = [file.read().partition(_GIF_XMP)[2].partition(b"\x01")[0]]
        else:
            blocks.xmp = [image.info.get("xmp") or b""]


def _take_exif(blocks: Blocks, exif: Image.Exif) -> None:
    blocks.exif |= dict(exif)
    blocks.exif |= exif.get_ifd(ExifTags.IFD.Exif)
    blocks.is_big_endian = exif.endian == ">"
    blocks.gps |= exif.get_ifd(ExifTags.IFD.GPSInfo)


def _take_exif_bytes(blocks: Blocks, data: bytes) -> None:
    with suppress(*_ODD_METADATA):
        (exif := Image.Exif()).load(data)
        _take_exif(blocks, exif)


def _from_jpeg_segments(blocks: Blocks, segments: list[bytes]) -> None:
    """A JPEG segment holds 64 kB. Longer resources go on in the next one, and XMP in an "extension"."""

    def after(signature: bytes) -> list[bytes]:
        return [data.removeprefix(signature) for data in segments if data.startswith(signature)]

    blocks.iptc = _iptc_among(b"".join(after(_JPEG_PHOTOSHOP)))
    blocks.xmp = after(_JPEG_XMP)[-1:]
    # Each part begins with its extension's id and its offset. Parts that the main packet omits are stale.
    named = b"".join(blocks.xmp).replace(b"\0", b"")
    parts = sorted(part for part in after(_JPEG_EXTENSION) if part[:32] in named)
    blocks.xmp.append(b"".join(part[40:] for part in parts))


def _from_tiff(blocks: Blocks, file: IO[bytes], start: bytes) -> None:
    exif: Any = Image.Exif()
    exif.endian, exif.bigtiff = "<" if start.startswith(b"II") else ">", b"+" in start[2:4]
    [offset] = struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), start)
    with suppress(*_ODD_METADATA):
        exif.load_from_fp(file, offset)
        # As bytes: writers give them every type, and Pillow would keep only one number of an IPTC block.
        packet, iptc, resources = (exif._info._tagdata.get(tag, b"") for tag in _TIFF_BLOCKS)
        blocks.xmp = [packet]
        blocks.iptc = iptc or _iptc_among(resources)
        _take_exif(blocks, exif)


def _from_psd(blocks: Blocks, file: IO[bytes]) -> None:
    file.seek(psd.HEADER.size)
    file.seek(int.from_bytes(file.read(4)), io.SEEK_CUR)  # Past the palette.
    resources = _photoshop_resources(file, int.from_bytes(file.read(4)))
    blocks.xmp, blocks.iptc = [resources.get(_XMP_RESOURCE, b"")], resources.get(_IPTC_RESOURCE, b"")
    _take_exif_bytes(blocks, resources.get(_EXIF_RESOURCE, b""))


def _photoshop_resources(file: IO[bytes], length: int) -> dict[int, bytes]:
    """Read the resources that hold metadata, by their ids. An overlong one is cut just past the limit."""
    found, end = {}, file.tell() + length
    while file.tell() < end and len(header := file.read(7)) == 7 and header.startswith(b"8BIM"):
        file.seek(header[6] + (header[6] + 1) % 2, io.SEEK_CUR)  # A name, padded to an even length.
        size, start = int.from_bytes(file.read(4)), file.tell()
        if (kind := int.from_bytes(header[4:6])) in (_IPTC_RESOURCE, _EXIF_RESOURCE, _XMP_RESOURCE):
            found[kind] = file.read(min(size, packets.MAX_BYTES + 1))
        file.seek(start + size + size % 2)
    return found


def _iptc_among(resources: bytes, default: bytes = b"") -> bytes:
    return _photoshop_resources(io.BytesIO(resources), len(resources)).get(_IPTC_RESOURCE, default)


def _from_boxes(blocks: Blocks, file: IO[bytes]) -> None:
    for kind, length in boxes_in(file):
        is_compressed = kind == b"brob"
        if kind == b"moov":
            _from_canon_movie(blocks, io.BytesIO(file.read(min(length, packets.MAX_BYTES))))
        elif is_compressed:
            kind, length = file.read(4), length - 4
        elif kind == b"uuid" and file.read(16) == _CANON_XMP:
            kind, length = b"xml ", length - 16
        if kind in (b"xml ", b"Exif"):
            with blocks.reading_xmp():
                packets.check_size(length)
                data = file.read(max(length, 0))
                data = _brotli_decoded(data) if is_compressed else data
                if kind == b"Exif":
                    _take_exif_bytes(blocks, data[4 + int.from_bytes(data[:4]) :])
                else:
                    blocks.xmp = [data]


def _from_canon_movie(blocks: Blocks, movie: IO[bytes]) -> None:
    """Read a CR3's `moov` box, two levels inside which each EXIF directory is a TIFF file of its own."""
    for kind, length in boxes_in(movie):
        if kind == b"uuid" and movie.read(16) == _CANON_EXIF:
            directories = io.BytesIO(movie.read(max(length - 16, 0)))
            for name, size in boxes_in(directories):
                if name in (b"CMT1", b"CMT2"):  # The first directory, and the EXIF one.
                    _take_exif_bytes(blocks, directories.read(size))
                elif name == b"CMT4":
                    _take_exif_bytes(of_gps := Blocks(), directories.read(size))
                    blocks.gps = of_gps.exif


def _from_minolta(blocks: Blocks, file: IO[bytes]) -> None:
    file.seek(len(_MINOLTA))
    header = io.BytesIO(file.read(min(int.from_bytes(file.read(4)), packets.MAX_BYTES)))
    while len(name := header.read(4)) == 4:
        data = header.read(int.from_bytes(header.read(4)))
        if name == _MINOLTA_EXIF:
            _take_exif_bytes(blocks, data)


def _brotli_decoded(data: bytes) -> bytes:
    import imagecodecs

    try:
        return bytes(imagecodecs.brotli_decode(data, out=packets.MAX_BYTES + 1))
    except RuntimeError:
        raise packets.BrokenXmp("it cannot be unpacked") from None


def _png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield the type and length of each chunk, with `file` positioned at the content."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        (length, kind), start = struct.unpack(">I4s", header), file.tell()
        yield kind, length
        file.seek(start + length + 4)


def _png_exif(file: IO[bytes]) -> bytes:
    for kind, length in _png_chunks(file):
        if kind in (b"eXIf", b"exIf"):
            return file.read(min(length, packets.MAX_BYTES))
    return _png_profile(file, b"exif") or _png_profile(file, b"APP1")


def _png_text(file: IO[bytes], name: bytes, max_bytes: int = packets.MAX_BYTES) -> bytes:
    """Read a named text chunk. It may follow the pixels, where Pillow looks only after decoding those."""
    for kind, length in _png_chunks(file):
        if kind in (b"iTXt", b"tEXt", b"zTXt") and file.read(len(name) + 1) == name + b"\0":
            body = file.read(min(max(length - len(name) - 1, 0), max_bytes + 100))
            text = {b"tEXt": body, b"zTXt": body[1:], b"iTXt": body[2:].split(b"\0", 2)[-1]}[kind]
            is_compressed = kind == b"zTXt" or (kind == b"iTXt" and body[:1] == b"\1")
            return zlib.decompressobj().decompress(text, max_bytes + 1) if is_compressed else text
    return b""


def _png_profile(file: IO[bytes], kind: bytes) -> bytes:
    """Read an ImageMagick "raw profile", as ExifTool writes too: a name, a length, and hex digits."""
    text = _png_text(file, b"Raw profile type " + kind, 3 * packets.MAX_BYTES)
    return bytes.fromhex(b"".join(text.split()[2:]).decode())
