"""What a kind of fact is. No kind is visual, so none has a part in what counts as a copy."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.neighbours.facts import Points, Tokens


class Name(NamedTuple):
    """A tag's name, as the facts are compared with it."""

    text: str  # As `folded` gives it.
    parents: tuple[str, ...] = ()  # Its levels in the owner's hierarchy, in the same form.
    is_described: bool = False  # Whether a list of words says what it looks like.

    def means_another_thing(self, branches: Collection[str]) -> bool:
        """Whether it has a description, or lies in the hierarchy under none of some branches."""
        return self.is_described or (bool(self.parents) and set(self.parents).isdisjoint(branches))


class NameMatcher(Protocol):
    """Compares the facts with some names. It is made from a list of `Name`."""

    @property
    def priors(self) -> Array:
        """For each name, the probability that it means a fact of this kind, before any example is seen."""

    def are_sure(self, facts: pa.Table) -> Mask:
        """Whether each name surely means such a fact for these images, even if it matches none."""

    def matches(self, facts: pa.Table) -> Array:
        """Images × names: 1 where the facts match, −1 where they speak against it, and otherwise 0."""


@dataclass(frozen=True)
class FactKind:
    """`values` takes rows of the table `facts`. An image that lacks the fact has no neighbours by it."""

    name: str
    column: str  # Of the table `facts`. Where no image has it, the kind is passed over.
    values: Callable[[pa.Table], Points | Tokens]
    # Begins a sentence on some tagged neighbours, given the distance to the nearest: "taken 300 m from".
    relation: Callable[[float], str]
    prior: float  # How likely a tag is to follow this kind, where following the pixels has 1.
    reaches: tuple[float, ...] = (0.5,)  # The distances up to which a tag may spread. Each tag finds its own.
    # Whether it recurs from one event to the next. A tag that follows it is then absent wherever it differs.
    recurs: bool = False
    stand_in: "FactKind | None" = None  # Compares two images of which one lacks the fact, reach for reach.
    is_written: bool = False  # Whether the owner writes it, perhaps only for the images that get tagged.
    matcher: Callable[[Sequence[Name]], NameMatcher] | None = None
    matched: str = ""  # Says that a name matches, with `{}` for the tag.


def one_token_each(values: pa.ChunkedArray) -> Tokens:
    """For a fact whose values are either the same or different, whatever their case."""
    return [[text.casefold()] if text else [] for text in values.cast(pa.string()).to_pylist()]
