"""Boxes, as x0, y0, x1, y1 in fractions of the upright image. A box of NaN stands for none."""

import numpy as np

from tagprop.compiled import Array

Box = tuple[float, float, float, float]
NO_BOX: Box = (np.nan,) * 4
_TINY = 1e-9


def overlap(boxes: Array, others: Array) -> Array:
    """The intersection over the union of boxes that broadcast together, and 0 where either is none.

    >>> overlap(np.array([[0, 0, 0.5, 1], NO_BOX]), np.array([0, 0, 1, 1])).round(2).tolist()
    [0.5, 0.0]
    """
    starts, ends = np.maximum(boxes[..., :2], others[..., :2]), np.minimum(boxes[..., 2:], others[..., 2:])
    shared = np.maximum(ends - starts, 0).prod(axis=-1)
    return np.nan_to_num(shared / (_area(boxes) + _area(others) - shared + _TINY))


def rounded(box: Array) -> list[float]:
    return [round(float(side), 4) for side in box]


def _area(boxes: Array) -> Array:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)
