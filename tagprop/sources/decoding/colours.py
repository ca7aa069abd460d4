"""Applying ICC colour profiles. Without its profile, a wide-gamut or CMYK image has the wrong colours."""

import io
from functools import lru_cache

from PIL import Image, ImageCms


def apply_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an image to sRGB. As in viewers, a broken profile or one for other channels is ignored."""
    transform = (
        _transform_to_srgb(profile, image.mode.removesuffix("A")) if isinstance(profile, bytes) else None
    )
    if transform is None:
        return image
    converted = transform.apply(image.convert(transform.input_mode))
    if image.mode.endswith("A"):
        converted.putalpha(image.getchannel("A"))
    return converted


@lru_cache(maxsize=16)  # A collection has few profiles, and a transform takes longer than a small decode.
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        name = (source.profile.profile_description or "").casefold()
        if name.startswith("srgb") and not any(linear in name for linear in ("linear", "g10")):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
