"""Reading a tag table of any format: choosing its columns, and each row's path, tags, split and facts."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered
from tagprop.sources.names.tag_limits import problem_with
from tagprop.sources.tables.fact_columns import facts_reader
from tagprop.sources.tables.formats.boxes import boxes_reader
from tagprop.sources.tables.formats.by_suffix import open_table
from tagprop.sources.tables.formats.cells import NotTags, boolean_in, cell_text, number_in, tags_in
from tagprop.sources.tables.formats.profile import OTHER_SEPARATORS, SEPARATOR, Profile, profile_of
from tagprop.sources.tables.formats.raw_table import RawTable, column_key
from tagprop.store.files.locations import Location

_PATH_NAMES = ["path", "filepath", "imagepath", "filename", "file", "image", "sourcefile", "imagename"]
_PATH_NAMES += ["imageid"]
_TAG_NAMES = ["tags", "tag", "keywords", "keyword", "labels", "label", "subject"]
_STUDIO_TAG_NAMES = ["choice", "choices", "taxonomy"]
_EXIFTOOL_NAMES = ["subject", "keywords"]  # The first that a row fills counts, as inside an image.
_NEVER_TAGS = ("id", "index", "unnamed0", "indexlevel0")
_BOOKKEEPING = ("", "annotator", "annotationid", *_NEVER_TAGS)
_NO_FACTS = "^(tags?|.*tagslist|.*keywords?|labels?|labelname|(hierarchical)?subject|confidence)$"
_SPLITS = re.compile(
    r"(?P<train>(train(ing|val)?|default)?)|(?P<test>test(ing)?)|(?P<val>val(id(ation)?)?|dev)"
)
_MIN_CONFIDENCE = 0.5

TagsOf = Callable[[Sequence[Any]], Sequence[str]]  # Gives a row's tags from its cells.
# A path as the table writes it, its tags, whether it is for testing, and its facts as JSON or "".
TagRow = tuple[str, Sequence[str], bool, str]


class TagTable(NamedTuple):
    rows: Iterator[TagRow]
    notes: list[str]  # More may come as the rows are read.


def read_table(location: Location, settings: Remembered) -> TagTable:
    """Open a table whose tags are either listed in one column, or marked in a 0/1 column for each tag."""
    path_names = [settings.path_column] if settings.path_column else _PATH_NAMES
    table = open_table(location, path_names, settings.encoding)
    is_exiftools = table.header[:1] == ["SourceFile"]  # ExifTool's `FileName` column has no folders.
    path_column = _find_column(table, settings.path_column, ["sourcefile"] if is_exiftools else _PATH_NAMES)
    if path_column is None:
        raise InputError(f"{location} has no column named `path`. Name the right one with --path-column.")
    split_column = _find_column(table, settings.split_column, ["split"])
    exiftool_columns = _exiftool_columns(table) if is_exiftools and not settings.tags_column else []
    tags_column = exiftool_columns[0] if exiftool_columns else _tags_column(table, settings.tags_column)
    tags_columns = exiftool_columns or ([] if tags_column is None else [tags_column])
    profile = profile_of(table, path_column, split_column, tags_columns)
    box_columns, boxes_of = boxes_reader(table)
    boolean_columns = [
        column
        for column, counts in enumerate(profile.booleans)
        if counts.is_boolean_column and column not in box_columns
    ]

    notes: list[str] = []
    confidence_column = None
    # A column such as `label` may itself be a tag, in a table with a 0/1 column for each.
    is_one_of_many = not settings.tags_column and tags_column in boolean_columns and len(boolean_columns) > 1
    if tags_column is None or is_one_of_many:
        tags_columns = _boolean_tag_columns(table, profile, {path_column, split_column}, notes)
        tags_of = partial(_tags_marked, [(column, table.header[column]) for column in tags_columns])
    elif exiftool_columns:
        has_commas = not table.has_lists and profile.n_separated[","] > profile.n_separated[SEPARATOR]
        separator = settings.tag_separator or (", " if has_commas else SEPARATOR)
        tags_of = partial(_tags_in_first_filled, tags_columns, separator)
    else:
        if not settings.tags_column:
            _refuse_rival_columns(table, tags_column)
        separator = settings.tag_separator or _guess_separator(table, profile, notes)
        tags_of = partial(_tags_in_first_filled, tags_columns, separator)
        # Only a 0/1 confidence, or that of Open Images, is a person's. Any other may be a model's.
        confidence, title = _find_column(table, None, ["confidence"]), table.header[tags_column]
        if confidence in boolean_columns or column_key(title) == "labelname":
            confidence_column = confidence
        used = (tags_column, confidence_column)
        unused = (table.header[column] for column in boolean_columns if column not in used)
        if others := [name for name in unused if column_key(name) not in _BOOKKEEPING]:
            notes.append(f"Tags come from {title!r}, and not from the 0/1 columns {', '.join(others)}.")
    test_splits = _test_splits(profile, notes)
    # Another column of keywords, as ExifTool's table has, would give each tagged image's tags away.
    keys = [column_key(name.rpartition(":")[2]) for name in table.header]
    no_facts = [column for column, key in enumerate(keys) if re.search(_NO_FACTS, key) or key in _BOOKKEEPING]
    facts_of = facts_reader(
        table, {path_column, split_column, *tags_columns, *no_facts, *box_columns}, boxes_of, notes
    )
    rows = _rows(table, path_column, split_column, confidence_column, tags_of, facts_of, test_splits, notes)
    return TagTable(rows, notes)


def _rows(
    table: RawTable,
    path_column: int,
    split_column: int | None,
    confidence_column: int | None,
    tags_of: TagsOf,
    facts_of: Callable[[Sequence[Any], Sequence[str]], str],
    test_splits: set[str],
    notes: list[str],
) -> Iterator[TagRow]:
    n_absent = 0
    for line, cells in table.rows():
        try:
            path, tags = cell_text(cells[path_column]), tags_of(cells)
        except NotTags as error:
            raise InputError(f"{table.location}, row {line}: {error}.") from None
        if problem := problem_with(tags):
            raise InputError(f"{table.location}, row {line}: {problem}.")
        if not path:
            if tags:
                raise InputError(f"{table.location}, row {line}: there are tags but no path.")
            continue
        written = "" if split_column is None else cell_text(cells[split_column])
        if not (split := _split_named(written) if written else "train"):
            raise InputError(
                f"{table.location}, row {line}: the split is {written.casefold()!r}, and must be "
                "train, val, test or empty."
            )
        confidence = None if confidence_column is None else number_in(cells[confidence_column])
        if confidence is not None and confidence < _MIN_CONFIDENCE:
            tags, n_absent = (), n_absent + 1
        yield path, tags, split in test_splits, facts_of(cells, tags)
    if n_absent:
        notes.append(
            f"Rows with a confidence under {_MIN_CONFIDENCE}, which say that a tag is absent: {n_absent:,}."
        )


def _split_named(written: str) -> str:
    """Normalise a split's name, even COCO's `val2017`, to "train", "val" or "test". Else return ""."""
    found = _SPLITS.fullmatch(re.sub(r"(?<=\D)20[0-9]{2}$", "", written.casefold()))
    return found.lastgroup or "" if found else ""


def _test_splits(profile: Profile, notes: list[str]) -> set[str]:
    """The splits to measure on: `test`, and also `val` if no test image has tags."""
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


def _find_column(table: RawTable, chosen: str | None, usual: Sequence[str]) -> int | None:
    """The index of the column that the user has `chosen`, else of the first `usual` name that is there."""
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
    """Find the column that lists the tags. Label Studio's names for it count only with its `annotator`."""
    is_of_studio = "annotator" in map(column_key, table.header)
    return _find_column(table, chosen, [*_TAG_NAMES, "labelname", *_STUDIO_TAG_NAMES * is_of_studio])


def _exiftool_columns(table: RawTable) -> list[int]:
    """The columns of keywords in ExifTool's CSV, whose names may begin with a group such as `XMP:`."""
    keys = [column_key(name.rpartition(":")[2]) for name in table.header]
    names = () if "tags" in keys else _EXIFTOOL_NAMES
    return [column for name in names for column, key in enumerate(keys) if key == name]


def _refuse_rival_columns(table: RawTable, chosen: int) -> None:
    """Refuse a table with several possible columns of tags, unless one is named `tags`."""
    key = column_key(table.header[chosen])
    rivals = [name for name in table.header if column_key(name) in _TAG_NAMES]
    if len(rivals) > 1 and key != "tags":
        raise InputError(
            f"{table.location} has the columns {' and '.join(rivals)}. Choose one with --tags-column."
        )


def _tags_in_first_filled(columns: list[int], separator: str, cells: Sequence[Any]) -> Sequence[str]:
    for column in columns:
        if tags := tags_in(cells[column], separator):
            return tags
    return ()


def _guess_separator(table: RawTable, profile: Profile, notes: list[str]) -> str:
    """Choose between ";" and " ". Refuse a table in which most cells seem to use another separator."""
    # Where some cells are lists, any other is one tag, as Label Studio writes a single choice.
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
    return " " if not profile.n_separated and _is_separated_by_spaces(profile, notes) else SEPARATOR


def _is_separated_by_spaces(profile: Profile, notes: list[str]) -> bool:
    """Whether spaces separate the tags, as on Kaggle. Then one cell's words recur in other cells."""
    spaced = [cell.split(" ") for cell in sorted(profile.plain_cells) if " " in cell and "\n" not in cell]
    uses, alone = Counter(word for cell in spaced for word in cell), profile.plain_cells
    n_shared = [sum(word in alone or uses[word] > 1 for word in cell) for cell in spaced]
    are_numbers = all(map(str.isdecimal, uses))
    has_three_shared = any(len(cell) == n >= 3 for cell, n in zip(spaced, n_shared, strict=True))
    are_combinations = has_three_shared and len(spaced) > len(uses) / 2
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


def _boolean_tag_columns(
    table: RawTable, profile: Profile, taken: set[int | None], notes: list[str]
) -> list[int]:
    """List the 0/1 columns, except those `taken`. Each stands for the tag that its header names."""
    used, others = [], []
    for column, (name, booleans) in enumerate(zip(table.header, profile.booleans, strict=True)):
        if column in taken or not name:
            continue
        if (booleans.n_others > booleans.n_booleans and not booleans.has_true) or column_key(
            name
        ) in _NEVER_TAGS:
            others.append(name)
        elif booleans.first_other:
            line, cell = booleans.first_other
            raise InputError(
                f"{table.location}, row {line}: column {name!r} holds {cell!r} where 0 or 1 is expected. "
                "If that column lists the tags, name it with --tags-column."
            )
        else:
            used.append(column)
    if not used:
        found = ", ".join(table.header)
        raise InputError(f"{table.location} has no `tags` column, only: {found}. Name it with --tags-column.")
    if others:
        notes.append(
            f"Columns of {table.location.name} that are not 0/1, and so are no tags: {', '.join(others)}."
        )
    return used


def _tags_marked(columns: list[tuple[int, str]], cells: Sequence[Any]) -> Sequence[str]:
    return [name for column, name in columns if cells[column] not in ("0", "") and boolean_in(cells[column])]
