"""Choosing a film's frames by changes of scene, from a stream of frames that is never whole in memory."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from tagprop.compiled import Array

MAX_FRAMES = 32
_SIGNATURE_SIDE = 16
_SAME_SCENE = 0.05  # A distance between signatures, whose values lie from 0 to 1.
_MIN_CONTRAST = 0.01  # Below it a frame is blank, as in a fade.


class Frame(NamedTuple):
    time: float  # Seconds from the start.
    rgb: Array  # Height × width × 3.


def one_of_each_scene(frames: Iterable[Frame]) -> list[Frame]:
    """Keep the frames that differ from all kept before. Past `MAX_FRAMES`, the least distinct one goes."""
    kept: list[Frame] = []
    signatures, blank = np.empty((0, _SIGNATURE_SIDE**2 * 3), np.float32), list[Frame]()
    for frame in frames:
        small = cv2.resize(frame.rgb, (_SIGNATURE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        signature = small.astype(np.float32) / (256**small.itemsize - 1)
        if signature.std(axis=(0, 1)).max() < _MIN_CONTRAST:
            blank = blank or [frame]
        elif _distances(signatures, signature.ravel()).min(initial=np.inf) > _SAME_SCENE:
            kept, signatures = [*kept, frame], np.vstack([signatures, signature.ravel()])
        if len(kept) > MAX_FRAMES:
            to_earlier = np.where(
                np.tri(len(kept), k=-1), _distances(signatures[:, None], signatures), np.inf
            )
            dropped = int(to_earlier.min(axis=1).argmin())
            kept, signatures = kept[:dropped] + kept[dropped + 1 :], np.delete(signatures, dropped, axis=0)
    return kept or blank


def _distances(signatures: Array, others: Array) -> Array:
    """The fourth power lets something that enters one corner count for more than a flicker everywhere."""
    return np.mean(np.square(np.square(signatures - others)), axis=-1) ** 0.25
