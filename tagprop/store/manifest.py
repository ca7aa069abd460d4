"""The manifest: which artifacts make one version of a store. Each stage of a run fills in a draft."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from tagprop.neighbours.metric import VERSION, Histogram, Metric
from tagprop.neighbours.search import Selection
from tagprop.store.arrays import Chunking
from tagprop.store.artifact import Artifact, Record, raised_versions
from tagprop.store.artifacts.descriptors import Codebooks, Descriptors, SegmentRows
from tagprop.store.artifacts.evaluation import (
    Baselines,
    Evaluation,
    Reliability,
    SearchLoss,
    TextSearchLoss,
    Thumbnails,
)
from tagprop.store.artifacts.events import Events, EventVotes
from tagprop.store.artifacts.examples import Boxes, People
from tagprop.store.artifacts.model import FittedCalibration, FittedModel, TagNames
from tagprop.store.artifacts.neighbours import (
    Candidates,
    Centroids,
    DuplicatePairs,
    Folds,
    InvertedLists,
    Neighbours,
    Sketcher,
)
from tagprop.store.artifacts.readings import TagRows
from tagprop.store.artifacts.votes import Corrections, HeldOutVotes, ProposalTable, Votes
from tagprop.store.catalog.catalog import Catalog

FORMAT = 3
SKETCH = "sketch"
# The kinds of item that an image may have besides itself. No descriptor of a user's can have these names.
REGIONS, FRAMES, CROPS, FACES = "items.regions", "items.frames", "items.crops", "items.faces"


class Entry(Record):
    """A part of the manifest. A field that names an artifact is annotated with the artifact's kind."""

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    @classmethod
    def artifact_fields(cls) -> dict[type[Artifact[Any]], str]:
        return {
            kind: name
            for name, field in cls.model_fields.items()
            for kind in field.metadata
            if isinstance(kind, type) and issubclass(kind, Artifact)
        }

    def named_artifacts(self) -> Iterator[str]:
        """The artifacts that this entry's fields name, and those of the entries within it."""
        yield from filter(None, (getattr(self, name) for name in self.artifact_fields().values()))
        for _, value in self:
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, Entry):
                    yield from inner.named_artifacts()


class EncoderModel(Entry):
    model: str
    revision: str
    side: int
    reads_text: bool = False


class Provenance(Entry):
    """How one encoder's vectors were computed."""

    trial: str = ""  # Its vector of a fixed picture, once that has been computed.
    runtimes: list[str] = []  # All that have computed any.


class ToCome(Entry):
    """What an early version lacks."""

    images: int
    expected: str


class Descriptor(Entry):
    """`config_hash` fingerprints how the vectors are made. Descriptors that are made together share one."""

    name: str
    source: str
    config_hash: str = Field(alias="recipe")
    length: int
    distance: str
    histogram: Histogram
    scale: float | None = None
    encoder: EncoderModel | None = None

    @property
    def metric(self) -> Metric:
        return Metric(self.distance, self.histogram, self.scale or 1.0)


def text_descriptor(descriptors: Sequence[Descriptor]) -> int | None:
    """The position of the first descriptor that can be compared with text, which is an encoder's summary."""
    for position, descriptor in enumerate(descriptors):
        if descriptor.encoder and descriptor.encoder.reads_text:
            return position
    return None


def are_embeddings(descriptors: Sequence[Descriptor]) -> bool:
    return all(descriptor.distance == "cosine" for descriptor in descriptors)


class Segment(Entry):
    """Images that were described together. Their ids are above those of the segments before."""

    name: Annotated[str, SegmentRows]
    rows: int
    block_rows: int
    is_ordered: bool = False  # Whether the ids were given in the order of an index's cells.

    @property
    def chunking(self) -> Chunking:
        return Chunking(self.rows, self.block_rows)

    def artifact_name(self, config_hash: str, kind: type[Artifact[Any]] = Descriptors) -> str:
        return f"{kind.kind}-{self.name.partition('-')[2]}-{config_hash}"


class SearchIndex(Entry):
    """What approximate search has learnt. Each segment's sketches and inverted lists follow from it."""

    space: str
    sketcher: Annotated[str, Sketcher]
    centroids: Annotated[str, Centroids] = ""
    size: int  # The number of images that the cells were sized for.
    # Whether neighbours are found through it too. With few training images, it only serves the queries.
    finds_neighbours: bool
    dilution: float = 1  # That size over the number of training images, when the index was built.

    @property
    def sketch(self) -> Descriptor:
        """Sketches are stored as one more descriptor."""
        config_hash = self.sketcher.partition("-")[2]
        return Descriptor(
            name=SKETCH, source=SKETCH, config_hash=config_hash, length=0, distance="l2", histogram=None
        )

    def lists_name(self, segment: Segment) -> str:
        return segment.artifact_name(self.centroids.partition("-")[2], InvertedLists)


class NeighbourPlan(Entry):
    """How an image's neighbours are chosen, whether they are stored or searched for when they are needed."""

    selection: Selection
    n_neighbours: int
    depth: int  # The length of the candidate lists that they are chosen from.


class Fit(Entry):
    """What stays fixed until a refit, besides the descriptors' scales."""

    codebooks: Annotated[str, Codebooks] = ""
    config_hash: str = Field("", alias="recipe")
    # A prefix of the hash of each image that had a part in the codebooks or scales.
    sampled: list[str] = []
    training_images: int = 0

    PREFIX_LENGTH: ClassVar[int] = 16

    @classmethod
    def prefix(cls, sha256: str) -> str:
        return sha256[: cls.PREFIX_LENGTH]

    def with_sample(self, sha256s: list[str]) -> Self:
        return self.changed(sampled=sorted({*self.sampled, *map(self.prefix, sha256s)}))


class Manifest(Entry):
    version: int = 0
    parent: int = 0  # The version that a rollback returns to.
    created: str = ""
    settings: dict[str, Any] = {}
    algorithms: dict[str, int] = {}  # The version of each kind of artifact, where it is not 1.
    fit: Fit = Fit()
    descriptors: list[Descriptor] = []
    # Stored like a descriptor, but part of no distance. None where no image was decoded for it.
    miniatures: Descriptor | None = None
    # Stored as ragged arrays, with all the items of one image in one row. Part of no distance either.
    items: list[Descriptor] = []
    segments: list[Segment] = []
    next_id: int = 0
    provenance: dict[str, Provenance] = {}  # By config hash.
    vector_stamps: dict[str, str] = {}  # By name: the state of each file of vectors when it was checked.
    vector_checksums: dict[str, str] = {}  # By name: of all the images' vectors in that file.
    to_come: ToCome | None = None
    # For each encoder's config hash that has been looked through, the rows that hold zeros and are no holes.
    blank_ids: dict[str, list[int]] = {}
    reading_version: int = 1  # Of the way from files to pixels that the descriptors were made by.
    crash_budget: int = 0  # The bytes that a worker had when a skipped file ended it.
    search_index: SearchIndex | None = None
    max_block_rows: int = 0
    changed_since_training: int = 0
    tag_rows: Annotated[str, TagRows] = ""
    catalog: Annotated[str, Catalog] = ""
    boxes: Annotated[str, Boxes] = ""
    neighbour_plan: NeighbourPlan | None = None  # None where the head uses no neighbours.
    candidates: Annotated[str, Candidates] = ""
    neighbours: Annotated[str, Neighbours] = ""
    duplicates: Annotated[str, DuplicatePairs] = ""
    tag_names: Annotated[str, TagNames] = ""
    people: Annotated[str, People] = ""
    model: Annotated[str, FittedModel] = ""
    events: Annotated[str, Events] = ""
    event_votes: Annotated[str, EventVotes] = ""
    calibration: Annotated[str, FittedCalibration] = ""
    votes: Annotated[str, Votes] = ""
    corrections: Annotated[str, Corrections] = ""
    proposals: Annotated[str, ProposalTable] = ""
    folds: Annotated[str, Folds] = ""
    held_out: Annotated[str, HeldOutVotes] = ""
    evaluation: Annotated[str, Evaluation] = ""
    baselines: Annotated[str, Baselines] = ""
    reliability: Annotated[str, Reliability] = ""
    search_loss: Annotated[str, SearchLoss] = ""
    text_search_loss: Annotated[str, TextSearchLoss] = ""
    thumbnails: Annotated[str, Thumbnails] = ""

    def stored_descriptors(self) -> list[Descriptor]:
        """All that each segment holds of its images."""
        return [*self.descriptors, *self.items, *filter(None, [self.miniatures])]

    def item(self, name: str) -> Descriptor | None:
        return next((kind for kind in self.items if kind.name == name), None)

    def item_hashes(self, *names: str) -> list[str]:
        """The config hashes of those of some kinds of item that this version has."""
        return [kind.config_hash for kind in self.items if kind.name in names]

    def config_hashes(self) -> list[str]:
        return list(dict.fromkeys(descriptor.config_hash for descriptor in self.stored_descriptors()))

    def space(self) -> list[dict[str, Any]]:
        """All that decides the distance between two images.

        An early version's is its own, as some artifacts outlive small changes and must not reach the last.
        """
        shared = {"kernels": VERSION} | ({"to_come": self.to_come.images} if self.to_come else {})
        return [descriptor.model_dump() | shared for descriptor in self.descriptors]

    def search_key(self) -> list[Any]:
        """All that decides which images are found as neighbours."""
        return [self.space(), self.neighbour_index and self.neighbour_index.centroids]

    @property
    def neighbour_index(self) -> SearchIndex | None:
        """The index, if neighbours are found through it."""
        return self.search_index if self.search_index and self.search_index.finds_neighbours else None

    @property
    def query_index(self) -> SearchIndex | None:
        """The index, if searches by text and by likeness may use it."""
        return None if self.settings["search"] == "exact" else self.search_index

    def is_current(self, kind: type[Artifact[Any]]) -> bool:
        """Whether today's algorithms made this version's artifact of a kind, so that it may be built on."""
        today = raised_versions()
        return all(self.algorithms.get(name) == today.get(name) for name in kind.lineage())

    def artifacts(self) -> list[str]:
        """The artifacts of the fields and of the segments. `Snapshot.artifacts` adds what they borrow."""
        names = list(self.named_artifacts())
        for segment in self.segments:
            names += map(segment.artifact_name, self.config_hashes())
            if search_index := self.search_index:
                names += [
                    segment.artifact_name(search_index.sketch.config_hash),
                    search_index.lists_name(segment),
                ]
        return names

    def results(self) -> dict[str, Any]:
        """What two versions have in common where nothing has changed between them."""
        of_sources = {"vector_stamps", "vector_checksums", "tag_rows"}
        return self.model_dump(exclude={"version", "parent", "created", *of_sources})
