"""The lists behind the seams: sources of tags, encoders, heads, export formats and the like."""

from typing import Protocol, TypeVar

from tagprop.errors import unknown


class Named(Protocol):
    @property
    def name(self) -> str: ...


Entry = TypeVar("Entry", bound=Named)


class Registry(dict[str, Entry]):
    """Entries by name, in the order of their registration. `kind` is what an error calls one."""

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
