"""The manifest: which pieces make one version of a store. A run fills in a draft of it, stage by stage."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from tagprop.neighbours.metric import VERSION, Histogram, Metric
from tagprop.store.arrays import Chunking

FORMAT = 1
SKETCH = "sketch"


class EncoderModel(BaseModel):
    model: str
    revision: str
    side: int
    reads_text: bool = False


class Descriptor(BaseModel):
    """`recipe` fingerprints how the vectors are made. Descriptors that are made together share one."""

    name: str
    source: str
    recipe: str
    length: int
    distance: str
    histogram: Histogram
    scale: float | None = None
    encoder: EncoderModel | None = None

    @property
    def metric(self) -> Metric:
        return Metric(self.distance, self.histogram, self.scale or 1.0)


def text_descriptor(descriptors: Sequence[Descriptor]) -> int | None:
    """The first that can be compared with text. Of an encoder's descriptors, its own summary comes first."""
    return next(
        (index for index, own in enumerate(descriptors) if own.encoder and own.encoder.reads_text), None
    )


class Segment(BaseModel):
    """Rows that were described together. The piece `name` lists their ids and contents."""

    name: str
    rows: int
    block_rows: int

    @property
    def chunking(self) -> Chunking:
        return Chunking(self.rows, self.block_rows)

    def piece_for(self, recipe: str, kind: str = "descriptors") -> str:
        return f"{kind}-{self.name.partition('-')[2]}-{recipe}"


class Index(BaseModel):
    """What approximate search has learnt. Each segment has sketches and cells that follow from it."""

    space: str
    sketcher: str
    centroids: str = ""
    rows: int  # Both counts are of the collection when the index was built.
    references: int
    ordered_until: int = 0  # Rows with lower ids have been put in the order of their cells.

    @property
    def sketch(self) -> Descriptor:
        """Sketches are stored as one more descriptor."""
        recipe = self.sketcher.partition("-")[2]
        return Descriptor(name=SKETCH, source=SKETCH, recipe=recipe, length=0, distance="l2", histogram=None)

    def cells_piece(self, segment: Segment) -> str:
        return segment.piece_for(self.centroids.partition("-")[2], "cells")


class Fit(BaseModel):
    """What stays fixed until a refit, besides the descriptors' scales."""

    codebooks: str = ""
    recipe: str = ""
    contents: list[str] = []  # A mark for each image that had a part in the codebooks or scales.
    training_images: int = 0

    @staticmethod
    def mark(content: str) -> str:
        return content[:16]

    def remember(self, contents: list[str]) -> None:
        self.contents = sorted({*self.contents, *map(self.mark, contents)})


class Manifest(BaseModel):
    version: int = 0
    parent: int = 0  # The version that a rollback returns to.
    created: str = ""
    settings: dict[str, Any] = {}
    fit: Fit = Fit()
    descriptors: list[Descriptor] = []
    segments: list[Segment] = []
    next_id: int = 0
    index: Index | None = None
    most_block_rows: int = 0
    catalog: str = ""
    candidates: str = ""
    neighbours: str = ""
    model: str = ""
    changed_since_training: int = 0
    calibration: str = ""
    votes: str = ""
    proposals: str = ""
    folds: str = ""
    held_out: str = ""
    evaluation: str = ""
    reliability: str = ""
    search_loss: str = ""
    thumbnails: str = ""

    def recipes(self) -> list[str]:
        return list(dict.fromkeys(descriptor.recipe for descriptor in self.descriptors))

    def space(self) -> list[dict[str, Any]]:
        """All that decides the distance between two images."""
        return [{**descriptor.model_dump(), "kernels": VERSION} for descriptor in self.descriptors]

    def search_key(self) -> list[Any]:
        """All that decides which images are found as neighbours."""
        return [self.space(), self.index and self.index.centroids]

    def pieces(self) -> list[str]:
        names = [self.fit.codebooks, self.catalog, self.candidates, self.neighbours, self.model, self.votes]
        names += [self.proposals, self.folds, self.held_out, self.evaluation, self.thumbnails]
        names += [self.calibration, self.reliability, self.search_loss]
        for segment in self.segments:
            names += [segment.name, *map(segment.piece_for, self.recipes())]
        if index := self.index:
            names += [index.sketcher, index.centroids]
            for segment in self.segments:
                names += [segment.piece_for(index.sketch.recipe), index.cells_piece(segment)]
        return [name for name in names if name]

    def content(self) -> dict[str, Any]:
        return self.model_dump(exclude={"version", "parent", "created"})
