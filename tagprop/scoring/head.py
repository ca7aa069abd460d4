"""What a head is: a way to score tags, fitted once and then opened on a version of the store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.catalog.images import Sizes
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.features.miniatures import confirmed_originals
from tagprop.model import dense
from tagprop.model.blocks import Neighbourhoods, no_neighbours
from tagprop.model.parameters import plain_logits
from tagprop.model.probability.calibration import VoteCurve, frequencies, neighbour_distance, vote_limits
from tagprop.model.probability.logistic import logits_of
from tagprop.model.variants import VARIANTS, Variant
from tagprop.neighbours import duplicates
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.folds import keep_apart
from tagprop.scoring.locating import Where
from tagprop.scoring.neighbour_search import Read, neighbourhoods_of
from tagprop.scoring.pairs import Pairs
from tagprop.scoring.pictures import Pictures
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.model import FittedModel, ModelSummary
from tagprop.store.artifacts.votes import Votes
from tagprop.store.manifest import Descriptor
from tagprop.store.segments import DescriptorReader, Which
from tagprop.store.snapshot import Snapshot

EVENT_SAMPLE_IMAGES = 5000

# From votes, their images' neighbour distance and their tag ids, which broadcast together, to logits.
Curve = Callable[[Array, Array, Any], Array]


@dataclass(frozen=True)
class Images:
    """Some images as a head sees them, whether they are in the store or not."""

    ids: Ids  # −1 for an image that is not in the store.
    neighbourhoods: Neighbourhoods  # With K = 0 where no neighbours were searched for.
    vectors: Callable[[Array | slice, Which], Array]  # Of some of them.
    facts: Callable[[], pa.Table]  # Gives their rows of the table `facts`.
    miniatures: Array | None = None  # Of images that are not in the store, where their files were decoded.

    def reading(self, chosen: Array | slice = slice(None)) -> Read:
        return partial(self.vectors, chosen)


@dataclass(frozen=True)
class Fitting:
    """What a head is fitted from. It writes its arrays into `output`, of the model that `snapshot` holds."""

    cluster: Cluster
    snapshot: Snapshot
    variant: Variant
    n_neighbours: int
    output: TaskOutput
    last: Snapshot | None  # A version with the same variant and distances, to start from.

    def unsealed(self, parameters: dict[str, Any]) -> ModelSummary:
        """A summary with which the head can vote while it is still being fitted."""
        return ModelSummary(parameters=parameters, digest="", n_neighbours=self.n_neighbours, n_images=0)


@dataclass(frozen=True)
class Learnt:
    """What the report shows of a head's training."""

    descriptor_weights: dict[str, float] = field(default_factory=dict)
    rank_weights: list[float] = field(default_factory=list)
    distance_weight: float | None = None
    curve: Sequence[float] = ()
    converged: bool = True
    ridge: float | None = None
    name_trust: Sequence[float] = ()  # From 0 to 1 for each tag, where names count.


class Labelled(NamedTuple):
    """What a curve is fitted on."""

    pairs: Pairs
    n_images: int
    may_be_incomplete: bool


class FittedCurve(NamedTuple):
    curve: dict[str, Any]  # As JSON.
    selection: Array  # For each tag, how much higher its logit is among the tagged images than elsewhere.
    unlabelled: Array  # The ids of the tags that the labels say nothing of.
    label_frequency: float = 1  # The fraction of the right tags that the owner gives.


class Head(ABC):
    """A head must `fit` and give `votes`. The rest has defaults, which it may replace.

    A vote is a number from 0 to 1 for an image and a tag. Most are 0, and only the others are stored.
    """

    name: ClassVar[str]
    needs_neighbours: ClassVar[bool] = True  # Whether a run searches for each image's nearest tagged ones.
    reads_names: ClassVar[bool] = False  # Whether it scores a tag by its name, and so needs no tagged image.
    usual_worker_gb: ClassVar[float] = 2  # A local cluster has no more workers than can each have this.

    def __init__(self, snapshot: Snapshot, unsealed: ModelSummary | None = None) -> None:
        """`unsealed` stands for the model's summary while the head is still being fitted."""
        self.snapshot, self._unsealed = snapshot, unsealed

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been read stays behind when a head is sent to a worker."""
        return type(self), (self.snapshot, self._unsealed)

    def on(self, snapshot: Snapshot) -> Self:
        """The same fit, on a snapshot that holds further artifacts."""
        return type(self)(snapshot, self._unsealed)

    @classmethod
    def worker_bytes(cls, sizes: Sizes, descriptors: Sequence[Descriptor]) -> float:
        """The memory that fitting and voting take in one worker, beside a block of neighbourhoods."""
        return 0

    @classmethod
    def comparisons_an_image(cls, sizes: Sizes) -> int:
        """The number of images that each is compared with, besides its neighbours, for the dry run."""
        return 0

    @classmethod
    def seconds_per_image(cls, sizes: Sizes) -> tuple[float, float]:
        """What one core takes in fitting and in voting, besides any distances, for the dry run."""
        return 0, 0

    @classmethod
    def votes_an_image(cls, n_tags: int) -> int:
        """The votes that an image has whatever its neighbours' tags, for the memory plan."""
        return 0

    @classmethod
    def further_inputs(cls, snapshot: Snapshot) -> list[object]:
        """What a fit follows from, besides the distances and the training images' labels."""
        return []

    @classmethod
    @abstractmethod
    def fit(cls, fitting: Fitting) -> dict[str, Any]:
        """Fit the head, and give its parameters, as JSON. Test images must have no part in them."""

    @abstractmethod
    def votes(self, images: Images) -> sparse.csr_array:
        """Images × tags, as float32. A training image's votes must owe nothing to its own tags."""

    def still_serves(self, later: Snapshot) -> bool:
        """Whether this fit can score a later version, which has the same vocabulary."""
        return True

    @property
    def votes_are_local(self) -> bool:
        """Whether, once it is fitted, the only labels that an image's votes follow are its neighbours'."""
        return False

    @property
    def fact_mix(self) -> FactMix | None:
        """What the votes take from the images' facts, if anything."""
        return None

    @property
    def follows_facts(self) -> bool:
        """Whether there is a `fact_mix`, which this does not open."""
        return bool(self.summary.parameters.get("facts"))

    @property
    def evaluated_key(self) -> str:
        """A fingerprint of all that this head's measures take from the test images."""
        catalog = self.snapshot.catalog
        return catalog.evaluated_key + catalog.facts_key("tagged_test") * self.follows_facts

    def logits(self, votes: Array, tag_ids: Any = slice(None)) -> Array:
        """What dense votes for the given tags rank by. A score is its sigmoid."""
        return plain_logits(votes)

    def fold_sigmoids(self, cluster: Cluster) -> list[list[list[float]]] | None:
        """Where `logits` was fitted to the tags: α and β without each fold in turn, as folds × tags."""
        return None

    def neighbour_weights(self, images: Images) -> Array:
        """Images × K: what each neighbour counts for, in an explanation."""
        return np.zeros(images.neighbourhoods.ids.shape)

    def inputs(self, images: Images) -> dict[str, Array]:
        """The named parts that the votes are the sum of, each as images × tags."""
        return {self.name: self.votes(images).toarray()}

    def where(self, pictures: Pictures, image_id: int, tag_id: int) -> Where:
        """Where a tag is in one image, given that image's pictures."""
        return Where()

    @property
    def person_ids(self) -> list[int]:
        """The tags that name people, and so go by the faces alone."""
        return self.summary.parameters.get("people", [])

    def learnt(self) -> Learnt:
        return Learnt()

    def fit_curve(self, cluster: Cluster, labelled: Labelled) -> FittedCurve:
        """Fit what turns the votes into logits. The calibration then shifts each tag by its own labels."""
        pairs = labelled.pairs.only(labelled.pairs.is_sampled)
        fitted = VoteCurve.fit(
            pairs.votes, self.frequencies[pairs.tag_ids], pairs.neighbour_distance, pairs.labels
        )
        n_given = labelled.pairs.n_given(len(self.frequencies))
        limits = vote_limits(n_given, labelled.n_images).tolist()
        return FittedCurve(asdict(fitted) | {"limits": limits}, np.zeros(len(limits)), np.empty(0, int))

    def curve(self, stored: Mapping[str, Any]) -> Curve:
        """`stored` holds what `fit_curve` gave."""
        fitted = VoteCurve(**{entry.name: stored[entry.name] for entry in fields(VoteCurve)})
        limits = np.array(stored["limits"])
        return lambda votes, neighbour_distance, tag_ids: logits_of(
            limits[tag_ids] * fitted.probabilities(votes, self.frequencies[tag_ids], neighbour_distance)
        )

    def originals(self, images: Images) -> Array:
        """For each image, the id of the tagged one that it is a copy of, or −1."""
        suspected = duplicates.originals(*images.neighbourhoods)
        return confirmed_originals(self.snapshot, suspected, images.ids, images.miniatures)

    def write_shard(
        self, votes: Votes, blocks: Chunking, output: TaskOutput, ids: Ids, shards: Chunking
    ) -> None:
        """Store the votes, the neighbour distance and the originals of one shard, a block at a time."""
        voted, distances, originals = [], [], []
        for block in blocks.split(ids):
            images = self.images(block)
            voted.append(self.votes(images))
            distances.append(neighbour_distance(images.neighbourhoods))
            originals.append(self.originals(images))
        votes.write_shard(output, ids, voted)
        votes.write_zone_map(output, ids, voted)
        votes.neighbour_distance.write_chunk(output, np.concatenate(distances), shards)
        votes.originals.write_chunk(output, np.concatenate(originals), shards)

    @property
    def summary(self) -> ModelSummary:
        return self._unsealed or self.snapshot[FittedModel].summary

    @property
    def variant(self) -> Variant:
        return VARIANTS[self.summary.parameters["variant"]]

    @property
    def has_neighbours(self) -> bool:
        return self.needs_neighbours and self.snapshot.manifest.neighbour_plan is not None

    @cached_property
    def reader(self) -> DescriptorReader:
        return self.snapshot.descriptors()

    def images(self, ids: Ids, neighbourhoods: Neighbourhoods | None = None) -> Images:
        """Stored images, whose ids ascend, with their own neighbourhoods unless others are given."""
        if neighbourhoods is None and self.has_neighbours:
            neighbourhoods = neighbourhoods_of(self.snapshot, ids, self.summary.n_neighbours)
        facts = partial(self.snapshot.catalog.facts, ids)
        return Images(ids, neighbourhoods or no_neighbours(len(ids)), partial(self._read, ids), facts)

    def images_apart(self, ids: Ids) -> Images:
        """As `images`, but in a fold, where near-duplicates do not vote for each other."""
        return self.images(ids, keep_apart(self.snapshot, ids, self.images(ids).neighbourhoods))

    def votes_apart(self, ids: Ids) -> tuple[sparse.csr_array, Array]:
        """The votes and the neighbour distance of `images_apart`."""
        images = self.images_apart(ids)
        return self.votes(images), neighbour_distance(images.neighbourhoods)

    def event_sample(self) -> Ids:
        """The training images, by ascending id, on which the head is tried with whole events left out."""
        return self.snapshot.catalog.sample("training", EVENT_SAMPLE_IMAGES)

    def votes_without_own_event(self, images: Images, events: Array) -> sparse.csr_array:
        """The votes of the `event_sample`, whose neighbours are all from other events.

        A head that also learns from other images than the neighbours must leave each image's event out.
        """
        return self.votes(images)

    def all_logits(self, votes: sparse.csr_array) -> Array:
        return dense.scores(votes, lambda values, _, tag_ids: self.logits(values, tag_ids))

    def _read(self, ids: Array, chosen: Array | slice, which: Which) -> Array:
        return self.reader.read(ids[chosen], which)

    @cached_property
    def frequencies(self) -> Array:
        return frequencies(self.snapshot.catalog.training_counts, self.snapshot.catalog.totals.n_labelled)
