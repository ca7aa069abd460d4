"""Counts of what was read, doubted or passed over, each with one example."""

from collections.abc import Iterator

from tagprop.store.locations import printable


class ExampleCounter:
    """The example is the first in order, so it does not depend on how the files were shared out."""

    def __init__(self) -> None:
        self._by_kind: dict[str, tuple[int, str]] = {}

    def count(self, kind: str, example: str, count: int = 1) -> None:
        n_before, first = self._by_kind.get(kind, (0, example))
        self._by_kind[kind] = n_before + count, min(first, example)

    def add(self, other: "ExampleCounter") -> None:
        for kind, (count, example) in other._by_kind.items():
            self.count(kind, example, count)

    def summaries(self) -> Iterator[tuple[str, str]]:
        for kind, (count, example) in sorted(self._by_kind.items()):
            yield kind, f"{count:,} ({'such as ' * (count > 1)}{printable(example)})"
