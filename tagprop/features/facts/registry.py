"""The kinds of fact. Where two of them match one name, the later has the last word."""

import pyarrow as pa

from tagprop.features.facts import columns
from tagprop.features.facts.camera import CAMERA, LENS
from tagprop.features.facts.exposure import EXPOSURE, FLASH, SIZE
from tagprop.features.facts.place import PLACE
from tagprop.features.facts.protocol import FactKind
from tagprop.features.facts.time import TIME
from tagprop.features.facts.words import CAPTION, FILE_NAME, FOLDER
from tagprop.registry import Registry

FACT_KINDS = Registry(
    "kind of fact", FOLDER, FILE_NAME, CAPTION, EXPOSURE, FLASH, SIZE, LENS, CAMERA, TIME, PLACE
)


def kinds_in(facts: pa.Table) -> list[FactKind]:
    return [*FACT_KINDS.values(), *columns.column_kinds(facts)]


def kind_named(name: str) -> FactKind:
    is_column = name.startswith(columns.PREFIX)
    return columns.column_kind(name.removeprefix(columns.PREFIX)) if is_column else FACT_KINDS[name]
