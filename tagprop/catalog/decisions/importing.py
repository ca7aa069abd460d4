"""A file of decisions that is to be imported, and the limits within which every later command stays quick."""

from tagprop.catalog.decisions.entries import Lines, parse_lines
from tagprop.errors import InputError
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.user_files import read_bytes, size_of
from tagprop.store.files.locations import Location

# Every command holds the whole log in memory. Each new tag gets a model of its own until the next run, and
# each rename is applied to every tag.
MAX_BYTES, MAX_LINES, MAX_TAGS, MAX_RENAMES = 200_000_000, 500_000, 10_000, 1_000


def read_import(location: Location) -> Lines:
    """The file's size and lines are checked before any line is parsed."""
    _require_within(location, size_of(location), MAX_BYTES, "bytes")
    data = read_bytes(location)
    _require_within(location, max(data.count(b"\n"), data.count(b"\r")), MAX_LINES, "lines")
    lines = parse_lines(data, location)
    tags = {decision.tag for decision in lines.decisions if decision.tag}
    _require_within(location, len(set(map(tag_key, tags))), MAX_TAGS, "different tags")
    n_renames = sum(decision.action == "rename" for decision in lines.decisions)
    _require_within(location, n_renames, MAX_RENAMES, "renames")
    return lines


def _require_within(location: Location, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"{location} has {count:,} {unit}, which is past an import's limit of {limit:,}. Nothing was "
            "added. To restore a larger backup, copy it into the log's folder, with a name ending in .jsonl."
        )
