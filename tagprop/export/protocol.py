"""What an export format is asked for, and where it writes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import IO, Protocol

from tagprop.query.answers import Answers
from tagprop.query.proposals import Proposals


@dataclass(frozen=True)
class Request:
    answers: Answers
    out: str | None = None
    top: int | None = 5  # None is every tag.
    include_tagged: bool = False
    min_precision: float = 0
    # Each format lists those of the next five that it takes.
    since: int | None = None
    dry_run: bool = False
    undo: bool = False
    stem_names: bool = False
    tool: str | None = None

    def proposals(self) -> Proposals:
        return self.answers.proposals(self.top, self.include_tagged, self.min_precision)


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
        """Which of `since`, `dry_run`, `undo`, `stem_names` and `tool` it takes."""

    def write(self, request: Request, output: Output) -> None: ...
