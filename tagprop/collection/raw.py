"""Camera RAW files, through the preview that the camera embeds. Needs the `raw` extra."""

import io

from PIL import ExifTags, Image

_SUFFIXES = ".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .rw2 .rwl .srw"
SUFFIXES = frozenset(_SUFFIXES.split())

_EXIF_OF_FLIP = {3: 3, 5: 8, 6: 6}


def preview(data: bytes) -> Image.Image:
    import rawpy

    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            thumbnail, flip = raw.extract_thumb(), raw.sizes.flip
    except rawpy.LibRawNoThumbnailError:
        raise ValueError("the RAW file has no preview") from None
    is_jpeg = thumbnail.format == rawpy.ThumbFormat.JPEG
    image = (
        Image.open(io.BytesIO(thumbnail.data), formats=["JPEG"])
        if is_jpeg
        else Image.fromarray(thumbnail.data)
    )
    # Many cameras note the orientation only in the RAW file, and not in its preview.
    if flip in _EXIF_OF_FLIP:
        image.getexif()[ExifTags.Base.Orientation] = _EXIF_OF_FLIP[flip]
    return image
