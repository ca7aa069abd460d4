"""How often the pixels confirm true copies and edits, and how often they confirm other pictures.

    python benchmarks/copies.py FOLDER...

For each kind of change, it prints the percentage of a folder's photos that pass as duplicates, and as edits.
"""

import argparse
import io
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from tagprop.collection.images import decode
from tagprop.compiled import Array
from tagprop.neighbours.miniatures import (
    FOR_DUPLICATES,
    FOR_TAGS,
    is_same_picture,
    miniature,
)

WORKING_SIZE = 192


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


def show(name: str, pairs: list[tuple[Array, Array]]) -> None:
    started = time.process_time()
    duplicates, edits = (
        np.mean([is_same_picture(*pair, limit) for pair in pairs]) for limit in (FOR_DUPLICATES, FOR_TAGS)
    )
    milliseconds = 500 * (time.process_time() - started) / len(pairs)
    print(f"  {name:24} {100 * duplicates:5.1f} {100 * edits:5.1f}   {milliseconds:.1f} ms a pair")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--photos", type=int, default=100, help="of each folder")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        paths = sorted(folder.rglob("*.jp*g"))
        chosen = np.random.default_rng(0).permutation(len(paths))[: arguments.photos]
        photos = [Image.open(paths[number]).convert("RGB") for number in chosen]
        originals = [miniature(decode(paths[number].read_bytes(), WORKING_SIZE)) for number in chosen]
        print(folder)
        for name, change in CHANGES.items():
            show(name, list(zip(originals, map(change, photos, photos[1:] + photos[:1]), strict=True)))
        show("another photo", list(pairwise(originals)))


if __name__ == "__main__":
    main()
