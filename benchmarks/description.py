"""All 15 descriptors of a Corel image, beside OpenCV's SIFT alone on the same grid and its own points."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tagprop.descriptors import paper, points
from tagprop.sources.decoding.images import decode

from .common import COREL, corel_store, seconds

# OpenCV's descriptor spans six times a key point's size.
OPENCV_PATCH = 6


def measure(folder: Path) -> dict[str, Any]:
    codebooks = corel_store(folder).codebooks()
    images = [decode(path.read_bytes(), 192) for path in sorted((COREL / "images").rglob("*.jpeg"))[::25]]
    grids = {shape: _key_points(np.zeros(shape, np.uint8)) for shape in {rgb.shape for rgb in images}}
    sift = cv2.SIFT.create()

    def ours() -> None:
        for rgb in images:
            for family in paper.VERSIONS:
                paper.describe(family, rgb, codebooks)

    def opencv() -> None:
        for rgb in images:
            grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
            sift.compute(grey, grids[rgb.shape])
            sift.detectAndCompute(grey, None)

    ours_ms, peer = (1000 * seconds(work, repeats=3) / len(images) for work in (ours, opencv))
    return {"ours_ms": ours_ms, "opencv_ms": peer, "ratio": peer / ours_ms}


def _key_points(rgb: Any) -> list[cv2.KeyPoint]:
    return [
        cv2.KeyPoint(float(x), float(y), size / OPENCV_PATCH, 0)
        for level, size in zip(points.pyramid(rgb), points.PATCH_SIZES, strict=True)
        for y, x in (points.grid(level) + points.PATCH / 2) * size / points.PATCH
    ]
