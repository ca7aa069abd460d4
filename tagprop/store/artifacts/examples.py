"""Artifacts that show where the owner's tags are in their images: boxes, and the faces of named people."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Ids
from tagprop.store.artifact import Artifact, Record

BOX_SCHEMA = pa.schema({"tag_id": pa.int32(), "id": pa.int32(), "box": pa.list_(pa.float32())})

BoxesByImage = Mapping[int, list[float]]


class Boxes(Artifact[None]):
    """For each tag, the owner's box on some of its images: from regions, a table or decisions."""

    kind = "boxes"
    _FILE = "boxes.parquet"

    def write(self, table: pa.Table) -> None:
        output = self.output(0)
        output.write_table(self._FILE, table)
        output.finish()
        self.seal(1, None)

    def by_tag(self) -> dict[int, dict[int, list[float]]]:
        boxes: dict[int, dict[int, list[float]]] = {}
        for tag_id, image_id, box in zip(*self.table(self._FILE).to_pydict().values(), strict=True):
            boxes.setdefault(tag_id, {})[image_id] = box
        return boxes


def boxes_at(boxes: BoxesByImage, ids: Ids) -> Array:
    """Images × 4, with NaN for an image that has no box."""
    return np.array([boxes.get(image_id, [np.nan] * 4) for image_id in ids.tolist()]).reshape(-1, 4)


class PeopleSummary(Record):
    people: dict[int, dict[str, float]]  # By tag id, the fields of a `Person` that are numbers.
    unclear: list[int]  # The tags that may name either of two people.
    has_sample: bool


class People(Artifact[PeopleSummary]):
    """Biometric data: a sample of the collection's faces, and the examples of each person."""

    kind = "people"
