"""Artifacts of events: the one that each image belongs to, and votes that owe nothing to an image's own."""

from tagprop.store.artifact import ArrayField, Artifact, Record
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.votes import VotesSummary, VoteTable


class EventsSummary(Record):
    n_tagged: int  # The events that have a training image, or 0 where events say nothing of the tags.
    has_table: bool = False  # Whether any image has an event, also where `n_tagged` is 0.
    by_tag: list[int] = []  # The number of events in which each tag has an example.
    coverage: list[float] = []  # How fully each tag covers the events, or else the days, in which it occurs.


class Events(Artifact[EventsSummary]):
    """An image's event follows from its day and its folder.

    The table has a row for each pair of those: `day`, `folder`, `event` (−1 for none), and `is_new`, which
    says that the event has no training image.
    """

    kind = "events"
    TABLE = "events.parquet"


class EventVotesSummary(VotesSummary):
    present: list[int]  # For each tag, how many of these images have it.
    average_precision: list[float]  # For each tag, and 0 where none has it.


class EventVotes(VoteTable[EventVotesSummary]):
    """For a sample of the training images, the votes that each would have if its event were untagged."""

    kind = "event-votes"
    made_from = (FittedModel, Events)
    neighbour_distance = ArrayField()
