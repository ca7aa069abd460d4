"""Tag tables, whatever their format: from columns and rows to each path's tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered
from tagprop.sources.names.tag_limits import problem_with
from tagprop.sources.tables.formats.by_suffix import open_table
from tagprop.sources.tables.formats.cells import NotTags, cell_text, number_in, tags_in, tick_in
from tagprop.sources.tables.formats.profile import OTHER_SEPARATORS, SEPARATOR, Profile, profile_of
from tagprop.sources.tables.formats.raw_table import RawTable, column_key
from tagprop.store.locations import Location

_PATH_NAMES = ["path", "filepath", "imagepath", "filename", "file", "image", "sourcefile", "imagename"]
_PATH_NAMES += ["imageid"]
_TAG_NAMES = ["tags", "tag", "keywords", "keyword", "labels", "label", "subject"]
_STUDIO_TAG_NAMES = ["choice", "choices", "taxonomy"]
_EXIFTOOL_NAMES = ["subject", "keywords"]  # The first that a row fills counts, as inside an image.
_NEVER_TAGS = ("id", "index", "unnamed0", "indexlevel0")
_BOOKKEEPING = ("", "annotator", "annotationid", *_NEVER_TAGS)
_SPLITS = re.compile(
    r"(?P<train>(train(ing|val)?|default)?)|(?P<test>test(ing)?)|(?P<val>val(id(ation)?)?|dev)"
)
_MIN_CONFIDENCE = 0.5

TagsOf = Callable[[Sequence[Any]], Sequence[str]]  # From a row's cells.


@dataclass(slots=True)
class Annotation:
    tags: list[str] = field(default_factory=list)
    test: bool = False

    def joined(self, earlier: "Annotation | None") -> "Annotation":
        """What this and an earlier annotation of the same image say together."""
        return (
            Annotation([*dict.fromkeys(earlier.tags + self.tags)], earlier.test or self.test)
            if earlier
            else self
        )


class MergedRows:
    """The annotation of each path, in time that is linear in the rows however many of them name one path."""

    def __init__(self) -> None:
        self._tags: dict[str, dict[str, None]] = defaultdict(dict)
        self._tested: set[str] = set()

    def add(self, path: str, tags: Iterable[str], test: bool) -> None:
        self._tags[path].update(dict.fromkeys(tags))
        if test:
            self._tested.add(path)

    def annotations(self) -> dict[str, Annotation]:
        return {path: Annotation(list(tags), path in self._tested) for path, tags in self._tags.items()}


class TagTable(NamedTuple):
    """Each row is a path as it is written, its tags, and whether it tests."""

    rows: Iterator[tuple[str, Sequence[str], bool]]
    notes: list[str]  # More may come as the rows are read.

    def entries(self) -> dict[str, Annotation]:
        """By the path as it is written. This uses the rows up."""
        merged = MergedRows()
        for row in self.rows:
            merged.add(*row)
        return merged.annotations()


def read_table(location: Location, settings: Remembered) -> TagTable:
    path_names = [settings.path_column] if settings.path_column else _PATH_NAMES
    table, notes = open_table(location, path_names, settings.encoding), list[str]()
    is_of_exiftool = table.header[:1] == ["SourceFile"]  # Its `FileName` has no folders.
    path_column = _column(table, settings.path_column, ["sourcefile"] if is_of_exiftool else _PATH_NAMES)
    if path_column is None:
        raise InputError(f"{location} has no column named `path`. Name the right one with --path-column.")
    split_column = _column(table, settings.split_column, ["split"])
    of_exiftool = _exiftool_columns(table) if is_of_exiftool and not settings.tags_column else []
    named = of_exiftool[0] if of_exiftool else _tags_column(table, settings.tags_column)
    profile = profile_of(table, path_column, split_column, of_exiftool or ([] if named is None else [named]))
    with_ticks, confidence_column = (
        [column for column, ticks in enumerate(profile.ticks) if ticks.is_all],
        None,
    )
    # A column such as `label` may itself be a tag, in a table with a 0/1 column for each.
    if named is None or (not settings.tags_column and named in with_ticks and len(with_ticks) > 1):
        tags_of = _ticked_tags(table, profile, {path_column, split_column}, notes)
    elif of_exiftool:
        has_ours = profile.n_separated[SEPARATOR] >= profile.n_separated[","] * (not table.has_lists)
        tags_of = partial(
            _listed_tags, of_exiftool, settings.tag_separator or (SEPARATOR if has_ours else ", ")
        )
    else:
        if not settings.tags_column:
            _refuse_rival_columns(table, named)
        tags_of = partial(_listed_tags, [named], settings.tag_separator or _separator(table, profile, notes))
        # Another table's confidence may be that of a model, beside what a person has said.
        confidence = _column(table, None, ["confidence"])
        if confidence in with_ticks or column_key(table.header[named]) == "labelname":
            confidence_column = confidence
        unused = (table.header[column] for column in with_ticks if column not in (named, confidence_column))
        if others := [name for name in unused if column_key(name) not in _BOOKKEEPING]:
            notes.append(
                f"Tags come from {table.header[named]!r}, and not from the 0/1 columns {', '.join(others)}."
            )
    held_out = _held_out(profile, notes)
    return TagTable(
        _rows(table, path_column, split_column, confidence_column, tags_of, held_out, notes), notes
    )


def _rows(
    table: RawTable,
    path_column: int,
    split_column: int | None,
    confidence_column: int | None,
    tags_of: TagsOf,
    held_out: set[str],
    notes: list[str],
) -> Iterator[tuple[str, Sequence[str], bool]]:
    n_absent = 0
    for line, cells in table.rows():
        try:
            path, tags, split = cell_text(cells[path_column]), tags_of(cells), "train"
        except NotTags as error:
            raise InputError(f"{table.location}, row {line}: {error}.") from None
        if problem := problem_with(tags):
            raise InputError(f"{table.location}, row {line}: {problem}.")
        if not path:
            if tags:
                raise InputError(f"{table.location}, row {line}: there are tags but no path.")
            continue
        if split_column is not None and not (
            split := _split_named(written := cell_text(cells[split_column]))
        ):
            raise InputError(
                f"{table.location}, row {line}: the split is {written.casefold()!r}, and must be "
                "train, val, test or empty."
            )
        confidence = None if confidence_column is None else number_in(cells[confidence_column])
        if confidence is not None and confidence < _MIN_CONFIDENCE:
            tags, n_absent = (), n_absent + 1
        yield path, tags, split in held_out
    if n_absent:
        notes.append(
            f"Rows with a confidence under {_MIN_CONFIDENCE}, which say that a tag is absent: {n_absent:,}."
        )


def _split_named(written: str) -> str:
    """COCO's have a year after them."""
    found = _SPLITS.fullmatch(re.sub(r"(?<=\D)20[0-9]{2}$", "", written.casefold()))
    return found.lastgroup or "" if found else ""


def _held_out(profile: Profile, notes: list[str]) -> set[str]:
    tagged = set(map(_split_named, profile.tagged_splits))
    if "val" not in tagged:
        return {"test"}
    if "test" in tagged:
        notes.append("The split `val` is learnt from, as the split `test` is there to measure on.")
        return {"test"}
    notes.append(
        "The split `val` is measured on and not learnt from, as no image of a split `test` has tags."
    )
    return {"test", "val"}


def _column(table: RawTable, chosen: str | None, usual: Sequence[str]) -> int | None:
    keys = [column_key(name) for name in table.header]
    for name in [chosen] if chosen else usual:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{table.location} has more than one column named {name!r}.")
        if column_key(name) in keys:
            return keys.index(column_key(name))
    if chosen:
        raise unknown(f"column of {table.location}", chosen, table.header)
    return None


def _tags_column(table: RawTable, chosen: str | None) -> int | None:
    """Label Studio's names for it are ordinary words, so they count only beside its `annotator`."""
    is_of_studio = "annotator" in map(column_key, table.header)
    return _column(table, chosen, [*_TAG_NAMES, "labelname", *_STUDIO_TAG_NAMES * is_of_studio])


def _exiftool_columns(table: RawTable) -> list[int]:
    """It may put a group before each name."""
    keys = [column_key(name.rpartition(":")[2]) for name in table.header]
    names = () if "tags" in keys else _EXIFTOOL_NAMES
    return [column for name in names for column, key in enumerate(keys) if key == name]


def _refuse_rival_columns(table: RawTable, chosen: int) -> None:
    """A column that is named `tags` is the plain format's, and has no rival."""
    key = column_key(table.header[chosen])
    rivals = [name for name in table.header if column_key(name) in _TAG_NAMES]
    if len(rivals) > 1 and key != "tags":
        raise InputError(
            f"{table.location} has the columns {' and '.join(rivals)}. Choose one with --tags-column."
        )


def _listed_tags(columns: list[int], separator: str, cells: Sequence[Any]) -> Sequence[str]:
    for column in columns:
        if tags := tags_in(cells[column], separator):
            return tags
    return ()


def _separator(table: RawTable, profile: Profile, notes: list[str]) -> str:
    """Where some cells are lists, any other is one tag, as Label Studio writes a single choice."""
    n_ours = profile.n_separated[SEPARATOR] + profile.n_separated["list"] * (not table.has_lists)
    for other in filter(profile.first_separated.__contains__, OTHER_SEPARATORS):
        line, cell = profile.first_separated[other]
        if profile.n_separated[other] > n_ours:
            raise InputError(
                f"{table.location}, row {line}: the tags {cell!r} look separated by {other!r}. If so, pass "
                f"--tag-separator {other!r}. If that is a single tag, pass --tag-separator ';'."
            )
        notes.append(
            f"Cells that hold {other!r} and are read as one tag: {profile.n_separated[other]:,}, such as "
            f"{cell!r} in row {line}."
        )
    return " " if not profile.n_separated and _are_spaced(profile, notes) else SEPARATOR


def _are_spaced(profile: Profile, notes: list[str]) -> bool:
    """Kaggle's tables separate tags by spaces. Then the words of one cell turn up in others, or alone."""
    spaced = [cell.split(" ") for cell in sorted(profile.plain_cells) if " " in cell and "\n" not in cell]
    uses, alone = Counter(word for cell in spaced for word in cell), profile.plain_cells
    n_shared = [sum(word in alone or uses[word] > 1 for word in cell) for cell in spaced]
    are_numbers = all(map(str.isdecimal, uses))
    are_combinations = (
        any(len(cell) == n >= 3 for cell, n in zip(spaced, n_shared, strict=True))
        and len(spaced) > len(uses) / 2
    )
    n_with_a_whole_tag = sum(not alone.isdisjoint(cell) for cell in spaced)
    if not spaced or not (are_numbers or are_combinations or 2 * n_with_a_whole_tag >= len(spaced)):
        return False
    example = " ".join(spaced[0])
    # `sea lion` beside `sea` looks the same, so more must speak for it. Kaggle's paths are bare.
    is_bare = "." not in profile.first_path and "/" not in profile.first_path
    are_of_one_set = all(cell.islower() and (" " in cell or cell in uses) for cell in alone)
    if are_numbers or (are_combinations and example.islower()) or (is_bare and are_of_one_set):
        notes.append(
            f"Cells such as {example!r} are split at spaces. To keep them whole, pass --tag-separator ';'."
        )
        return True
    notes.append(
        f"Cells such as {example!r} are read as one tag, though their words are tags elsewhere. To split "
        "them, pass --tag-separator ' '. To keep them whole without this note, pass --tag-separator ';'."
    )
    return False


def _ticked_tags(table: RawTable, profile: Profile, taken: set[int | None], notes: list[str]) -> TagsOf:
    used, others = [], []
    for column, (name, ticks) in enumerate(zip(table.header, profile.ticks, strict=True)):
        if column in taken or not name:
            continue
        if (ticks.n_others > ticks.n_ticks and not ticks.has_any_set) or column_key(name) in _NEVER_TAGS:
            others.append(name)
        elif ticks.first_other:
            line, cell = ticks.first_other
            raise InputError(
                f"{table.location}, row {line}: column {name!r} holds {cell!r} where 0 or 1 is expected. "
                "If that column lists the tags, name it with --tags-column."
            )
        else:
            used.append((column, name))
    if not used:
        found = ", ".join(table.header)
        raise InputError(f"{table.location} has no `tags` column, only: {found}. Name it with --tags-column.")
    if others:
        notes.append(f"Columns of {table.location.name} that are not 0/1 were left out: {', '.join(others)}.")
    return lambda cells: [
        name for column, name in used if cells[column] not in ("0", "") and tick_in(cells[column])
    ]
