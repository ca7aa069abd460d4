"""How often the pixels confirm copies and edits of the archive's photos, and how often other pictures.

The comparison's tolerances were chosen on Corel, the objects and synthetic pictures, and not on these.
"""

import io
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from benchmarks.common import DATA
from tagprop.compiled import Array
from tagprop.neighbours.miniatures import (
    FOR_DUPLICATES,
    FOR_TAGS,
    is_same_picture,
    miniature,
)
from tagprop.sources.decoding.images import decode

WORKING_SIZE, N_PHOTOS = 192, 100


def miniature_of(image: Image.Image, quality: int = 90) -> Array:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return miniature(decode(file.getvalue(), WORKING_SIZE))


def box(image: Image.Image, *fractions: float) -> tuple[int, int, int, int]:
    return tuple(np.rint(np.multiply(fractions, image.size * 2)).astype(int).tolist())


def stamped(image: Image.Image) -> Image.Image:
    image = image.copy()
    ImageDraw.Draw(image).text(box(image, 0.78, 0.92, 1, 1)[:2], "2019 06 03", font_size=image.width / 28)
    return image


def pasted(image: Image.Image, subject: Image.Image, side: float) -> Image.Image:
    image, (left, top, right, bottom) = image.copy(), box(image, *[0.5 - side / 2] * 2, *[0.5 + side / 2] * 2)
    image.paste(subject.resize((right - left, bottom - top)), (left, top))
    return image


# Each takes a photo and another one.
CHANGES: dict[str, Callable[[Image.Image, Image.Image], Array]] = {
    "saved at quality 60": lambda image, _: miniature_of(image, 60),
    "saved at quality 25": lambda image, _: miniature_of(image, 25),
    "half the size": lambda image, _: miniature_of(image.reduce(2), 75),
    "sharpened": lambda image, _: miniature_of(image.filter(ImageFilter.SHARPEN)),
    "a fifth brighter": lambda image, _: miniature_of(ImageEnhance.Brightness(image).enhance(1.2)),
    "more contrast": lambda image, _: miniature_of(ImageEnhance.Contrast(image).enhance(1.3)),
    "more colour": lambda image, _: miniature_of(ImageEnhance.Color(image).enhance(1.4)),
    "grey": lambda image, _: miniature_of(image.convert("L")),
    "turned": lambda image, _: miniature_of(image.transpose(Image.Transpose.ROTATE_90)),
    "cropped by a tenth": lambda image, _: miniature_of(image.crop(box(image, 0.05, 0.05, 0.95, 0.95))),
    "cropped by a quarter": lambda image, _: miniature_of(image.crop(box(image, 0.2, 0, 0.95, 0.8))),
    "straightened by 3°": lambda image, _: miniature_of(
        image.rotate(3, Image.Resampling.BICUBIC).crop(box(image, 0.05, 0.05, 0.95, 0.95))
    ),
    "date stamp": lambda image, _: miniature_of(stamped(image)),
    "pasted over 1 %": lambda image, other: miniature_of(pasted(image, other, 0.1)),
    "pasted over 4 %": lambda image, other: miniature_of(pasted(image, other, 0.2)),
    "pasted over 9 %": lambda image, other: miniature_of(pasted(image, other, 0.3)),
    "pasted over 25 %": lambda image, other: miniature_of(pasted(image, other, 0.5)),
}


def confirmed(pairs: list[tuple[Array, Array]]) -> dict[str, float]:
    """How many of the pairs pass under each tolerance."""
    started = time.process_time()
    duplicates = sum(is_same_picture(*pair, FOR_DUPLICATES) for pair in pairs)
    milliseconds = 1000 * (time.process_time() - started) / len(pairs)
    for_tags = sum(is_same_picture(*pair, FOR_TAGS) for pair in pairs)
    return {"pairs": len(pairs), "duplicates": duplicates, "for tags": for_tags, "ms a pair": milliseconds}


def measure(folder: Path) -> dict[str, dict[str, float]]:
    paths = sorted((DATA / "archive/images").rglob("*.jpg"))
    originals = [miniature(decode(path.read_bytes(), WORKING_SIZE)) for path in paths]
    chosen = np.random.default_rng(0).permutation(len(paths))[:N_PHOTOS]
    photos = [Image.open(paths[number]).convert("RGB") for number in chosen]
    figures = {"the next photo of the trip": confirmed(list(pairwise(originals)))}
    for name, change in CHANGES.items():
        changed = map(change, photos, photos[1:] + photos[:1])
        figures[name] = confirmed(
            [(originals[number], copy) for number, copy in zip(chosen, changed, strict=True)]
        )
    return figures
