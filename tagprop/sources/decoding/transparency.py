"""Filling the transparent parts of an image with a background."""

import numpy as np
from PIL import Image, ImageFilter

_GREY = (128, 128, 128)
_NEARLY_WHITE = 235
_MAX_WHITE_OUTLINE = 0.25


def on_background(image: Image.Image) -> Image.Image:
    """Convert to RGB on white, or on grey where white would hide much of the subject's outline."""
    if image.mode in ("RGBA", "LA"):
        image = image.convert("RGBA")
        background = _GREY if _has_white_outline(image) else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return image.convert("RGB")


def _has_white_outline(image: Image.Image) -> bool:
    alpha = image.getchannel("A")
    # How much more opaque each pixel is than the clearest one beside it.
    outline = np.asarray(alpha) - np.asarray(alpha.filter(ImageFilter.MinFilter(3)))
    is_white = np.asarray(image)[..., :3].min(axis=2) >= _NEARLY_WHITE
    return bool(outline[is_white].sum() > _MAX_WHITE_OUTLINE * outline.sum())
