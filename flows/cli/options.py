"""The flags that several commands share. A flag that is left out is None, and the settings decide."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tagprop.errors import InputError

Images = Annotated[str | None, Argument(metavar="IMAGES", help="The folder of images, as a path or a URL.")]
Store = Annotated[str | None, Option(metavar="DIR", help="The store, as a path or a URL.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Workers of the local cluster. Default: one a core.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Join this Dask cluster instead.")]

Tags = Annotated[
    str | None,
    Option(
        "--tags",
        metavar="FILE",
        help="A table of tags, or a labelling tool's export. Default: the keywords in the files.",
    ),
]
Vocabulary = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Words to tag with: plain lines, a CSV or a keyword list. No image need have them.",
    ),
]
LearnAncestors = Annotated[
    bool | None,
    Option("--learn-ancestors/--no-learn-ancestors", help="Learn the levels above a keyword as tags too."),
]
PathColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of paths.")]
TagsColumn = Annotated[str | None, Option(metavar="NAME", help="The table's column of tags.")]
TagSeparator = Annotated[
    str | None,
    Option(metavar="TEXT", help="What separates the tags in a cell or a keyword. Default in tables: ';'."),
]
HierarchySeparator = Annotated[
    str | None, Option(metavar="TEXT", help="What separates the levels in a flat keyword, such as '/'.")
]
PhotoTool = Annotated[
    str | None,
    Option(metavar="NAME", help="Where you tag: digikam, darktable, immich or lightroom. Its fields count."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of the table, text files and IPTC keywords, where not Unicode.")
]
Include = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Use only matching images. May be repeated.")
]
Exclude = Annotated[
    list[str] | None, Option(metavar="PATTERN", help="Leave out matching images. May be repeated.")
]
MinCount = Annotated[int | None, Option(metavar="N", help="Learn only tags that are on this many images.")]
FolderTags = Annotated[
    bool | None, Option("--folder-tags/--no-folder-tags", help="Use folder names as tags too.")
]
Top = Annotated[
    str | None,
    Option(
        metavar="N|all",
        help="Each image's best tags, however unlikely. For keywords, only a cap on the likely ones.",
    ),
]
MinPrecision = Annotated[
    float | None,
    Option(metavar="P", help="Give the tags that are at least this likely to be right. Default: 0.5."),
]


def parse_top(text: str | None) -> int | Literal["all"] | None:
    if text is None:
        return None
    if text == "all":
        return "all"
    if not (text.isdecimal() and int(text)):
        raise InputError(f"--top must be a positive number or 'all', and is {text!r}.")
    return int(text)
