"""What an export format is asked for, and where it writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Protocol

from tagprop.query.answers import Answers
from tagprop.query.proposals.cutoff import Top
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.calibration.probabilities import LIKELY


@dataclass(frozen=True)
class Request:
    answers: Answers
    out: str | None = None
    top: Top = None
    include_tagged: bool = False
    min_precision: float | None = None
    tags: Sequence[str] = ()
    folder: str = ""
    # Each format lists those of the rest that it takes.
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
        """A photo tool shows a keyword without its probability, so there `top` only caps the likely tags."""
        threshold = LIKELY if self.min_precision is None else self.min_precision
        return replace(self, min_precision=threshold).proposals()


@dataclass(frozen=True)
class Output:
    stream: IO[bytes]  # Standard output.
    show: Callable[[str], None]  # For a line of results.
    tell: Callable[[str], None]  # For a line of anything else.


class Format(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def options(self) -> Collection[str]:
        """Which of `since`, `per_image`, `dry_run`, `undo`, `stem_names` and `tool` it takes."""

    @property
    def suffixes(self) -> Collection[str]:
        """The endings of a file's name that choose it."""

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        """Gives what `export --json` prints. `skipped` lists what it left alone, by `path` and `reason`."""
