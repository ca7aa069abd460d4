"""Lookup by name for the parts that can be added to: sources of tags, encoders, heads and export formats."""

from typing import Protocol, TypeVar

from tagprop.errors import unknown


class Named(Protocol):
    @property
    def name(self) -> str: ...


Entry = TypeVar("Entry", bound=Named)


class Registry(dict[str, Entry]):
    """Entries by name, in order of registration. `kind`, such as "encoder", names an entry in errors."""

    def __init__(self, kind: str, *entries: Entry) -> None:
        super().__init__()
        self.kind = kind
        for entry in entries:
            self.register(entry)

    def register(self, entry: Entry) -> Entry:
        if self.setdefault(entry.name, entry) is not entry:
            raise ValueError(f"There is a {self.kind} named {entry.name!r} already.")
        return entry

    def __missing__(self, name: str) -> Entry:
        raise unknown(self.kind, name, self)
