"""Where a tag is in one image: the box that speaks for it most, and in a film the time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.model.boxes import rounded
from tagprop.model.region_examples import z_scores
from tagprop.scoring.pictures import Pictures


class Where(NamedTuple):
    box: list[float] | None = None
    time: float | None = None  # Seconds into a film.

    @classmethod
    def at(cls, box: Array | None, time: float) -> "Where":
        return cls(None if box is None else rounded(box), None if np.isnan(time) else round(float(time), 3))

    def as_data(self) -> dict[str, Any]:
        """Only a film has a `time`."""
        return {"box": self.box} | ({} if self.time is None else {"time": self.time})


def best_region(
    pictures: Pictures, picture: int, weighted_directions: Sequence[tuple[float, Array]]
) -> Where:
    """The region of one picture that lies farthest along some rotated directions, each by its weight."""
    box = None
    if pictures.regions and any(weight > 0 for weight, _ in weighted_directions):
        regions = pictures.regions.take(np.array([picture]))
        vectors = regions.vectors()
        scores = [weight * z_scores(vectors @ direction) for weight, direction in weighted_directions]
        box = regions.boxes[np.sum(scores, axis=0).argmax()]
    return Where.at(box, pictures.times[picture])
