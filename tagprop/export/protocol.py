"""What an export format is asked for, and where it writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import IO, Any, Protocol

from tagprop.query.answers import Answers
from tagprop.query.proposals import Proposals


@dataclass(frozen=True)
class Request:
    answers: Answers
    out: str | None = None
    top: int | None = 5  # None is every tag.
    include_tagged: bool = False
    min_precision: float = 0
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
