"""The interface of an export format: the request that it gets, and where it writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Protocol

from tagprop.query.answers import Answers
from tagprop.query.proposals.cutoff import Top
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.calibration.probabilities import LIKELY


@dataclass(frozen=True)
class Request:
    """The options of `tagprop export`, and the `answers` to export from."""

    answers: Answers
    out: str | None = None
    top: Top = None
    include_tagged: bool = False
    min_precision: float | None = None
    tags: Sequence[str] = ()
    folder: str = ""
    # A format takes only those of the following options that its `Format.options` lists.
    since: int | None = None
    per_image: bool = False
    dry_run: bool = False
    undo: bool = False
    stem_names: bool = False
    tool: str | None = None

    def proposals(self) -> Proposals:
        return self.answers.proposals(
            self.top, self.include_tagged, self.min_precision, self.tags, self.folder
        )

    def keyword_proposals(self) -> Proposals:
        """The proposals for a photo tool. As it shows no probabilities, only likely tags go by default."""
        threshold = LIKELY if self.min_precision is None else self.min_precision
        return replace(self, min_precision=threshold).proposals()


@dataclass(frozen=True)
class Output:
    stream: IO[bytes]  # Standard output.
    show: Callable[[str], None]  # For a line of results.
    tell: Callable[[str], None]  # For a line of anything else.


class Format(Protocol):
    name: str
    options: Collection[str] = ()  # The format-specific options of `Request` that this format takes.
    suffixes: Collection[str] = ()  # The suffixes of `--out` that select this format.

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        """Export, and return what `--json` prints, with a `path` and `reason` for each file `skipped`."""
