"""Colour profiles. A picture in a wide or a printer's gamut looks dull or false without its own."""

import io
from functools import lru_cache

from PIL import Image, ImageCms


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A profile that is broken, or is for other channels, is passed over as viewers do."""
    transform = _to_srgb(profile, image.mode.removesuffix("A")) if isinstance(profile, bytes) else None
    if transform is None:
        return image
    converted = transform.apply(image.convert(transform.input_mode))
    if image.mode.endswith("A"):
        converted.putalpha(image.getchannel("A"))
    return converted


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        name = (source.profile.profile_description or "").casefold()
        if name.startswith("srgb") and not any(linear in name for linear in ("linear", "g10")):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
