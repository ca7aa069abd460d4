"""Collections in which each image shows one thing, as a shop's or a survey's do. Their tags are complete."""

import csv
import gzip
import json
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from .common import DATA

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
GARMENTS = [
    "t-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
]
N_GARMENTS = 600
MIN_AREA, MAX_CROPS_OF_A_TAG = 0.04, 16


def garments(folder: Path) -> tuple[Path, Path]:
    """The first test images of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), as dark things on white."""
    pixels, labels = (
        np.frombuffer(
            gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    pictures = (Image.fromarray(255 - image).resize((112, 112)) for image in pixels.reshape(-1, 28, 28))
    return _saved(
        folder / "garments", zip(pictures, (GARMENTS[label] for label in labels[:N_GARMENTS]), strict=False)
    )


def crops(folder: Path) -> tuple[Path, Path]:
    """Large things other than people, cut out of the photos of Objects."""
    counts, found = Counter[str](), []
    with (DATA / "objects/boxes.csv").open(newline="") as file:
        for box in csv.DictReader(file):
            x0, y0, x1, y1 = (float(box[corner]) for corner in ("x0", "y0", "x1", "y1"))
            is_wanted = (
                box["tag"] not in ("person", "dining table") and counts[box["tag"]] < MAX_CROPS_OF_A_TAG
            )
            if is_wanted and (x1 - x0) * (y1 - y0) >= MIN_AREA:
                counts[box["tag"]] += 1
                with Image.open(DATA / "objects/images" / box["path"]) as photo:
                    width, height = photo.size
                    found.append((photo.crop((x0 * width, y0 * height, x1 * width, y1 * height)), box["tag"]))
    return _saved(folder / "crops", found)


def _saved(images: Path, pictures) -> tuple[Path, Path]:
    """The folder and its table, in which every other image is for testing."""
    images.mkdir(parents=True, exist_ok=True)
    table, lines = images.with_suffix(".jsonl"), []
    for number, (picture, tag) in enumerate(pictures):
        path = images / f"{number:04}.png"
        if not path.exists():
            picture.save(path)
        lines.append(
            json.dumps({"path": path.name, "tags": [tag], "split": "test" if number % 2 else "train"})
        )
    table.write_text("\n".join(lines))
    return images, table
