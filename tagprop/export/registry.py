"""The export formats."""

from collections.abc import Iterable

from tagprop.errors import InputError
from tagprop.export.csv import CSV
from tagprop.export.parquet import PARQUET
from tagprop.export.protocol import Format
from tagprop.export.xmp import Xmp
from tagprop.registry import Registry

FORMATS: Registry[Format] = Registry("format", CSV, PARQUET, Xmp())


def format_taking(name: str, options: Iterable[str]) -> Format:
    """The format of that name, in any letter case, provided that it takes the given options."""
    chosen = FORMATS[name.lower()]
    for option in options:
        if option not in chosen.options:
            others = " or ".join(other.name for other in FORMATS.values() if option in other.options)
            flag = "for" if option == "tool" else option.replace("_", "-")
            raise InputError(f"--{flag} is for --format {others}.")
    return chosen
