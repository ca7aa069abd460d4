"""Counts for a report, such as "files of other kinds: 2 (such as a.pdf)"."""

from collections.abc import Iterator

from tagprop.store.files.locations import printable


class ExampleCounter:
    """Counts cases by kind, and keeps the example that sorts first, whichever task found it."""

    def __init__(self) -> None:
        self._by_kind: dict[str, tuple[int, str]] = {}

    def count(self, kind: str, example: str, n_cases: int = 1) -> None:
        n_before, first_example = self._by_kind.get(kind, (0, example))
        self._by_kind[kind] = n_before + n_cases, min(first_example, example)

    def add(self, other: "ExampleCounter") -> None:
        for kind, (n_cases, example) in other._by_kind.items():
            self.count(kind, example, n_cases)

    def summaries(self) -> Iterator[tuple[str, str]]:
        for kind, (n_cases, example) in sorted(self._by_kind.items()):
            yield kind, f"{n_cases:,} ({'such as ' if n_cases > 1 else ''}{printable(example)})"
