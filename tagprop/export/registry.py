"""The export formats."""

from collections.abc import Mapping

from tagprop.errors import InputError
from tagprop.export.coco import Coco
from tagprop.export.csv import CSV
from tagprop.export.exiftool import ExifToolArguments
from tagprop.export.json_lines import JSON_LINES
from tagprop.export.parquet import PARQUET
from tagprop.export.protocol import Format
from tagprop.export.xmp import Xmp
from tagprop.registry import Registry
from tagprop.sources.folders.walking import suffix_of

FORMATS: Registry[Format] = Registry("format", CSV, PARQUET, JSON_LINES, Coco(), Xmp(), ExifToolArguments())


def format_for(name: str | None, out: str | None, specific_options: Mapping[str, object]) -> Format:
    """Choose a format by name, else by the suffix of `out`, else CSV. Refuse options that it lacks."""
    by_ending = (entry for entry in FORMATS.values() if suffix_of(out or "") in entry.suffixes)
    chosen = FORMATS[name.lower()] if name else next(by_ending, CSV)
    options = [
        option for option, value in specific_options.items() if value is not None and value is not False
    ]
    for option in options:
        if option not in chosen.options:
            others = " or ".join(other.name for other in FORMATS.values() if option in other.options)
            flag = "for" if option == "tool" else option.replace("_", "-")
            raise InputError(f"--{flag} is for --format {others}.")
    return chosen
