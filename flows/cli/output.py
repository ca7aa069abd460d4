"""Results on standard output."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tagprop.store.files.locations import printable

# Tags and file names must not be able to steer a terminal, or to break a line.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def use_utf8_when_redirected() -> None:
    """Files and pipes get UTF-8, as the exports do, since a code page such as Windows's cp1252 lacks letters.

    A terminal keeps its own encoding, and shows a letter that it lacks as an escape.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def safe(text: object) -> str:
    return printable(str(text)).translate(_ESCAPES)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def tell(text: str) -> None:
    print(safe(text), file=sys.stderr)


class _Telling(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}")


def tell_what_is_logged() -> None:
    """For the commands that have no display of progress, so that a wait or a damaged log is explained."""
    logger = logging.getLogger("tagprop")
    logger.setLevel(logging.INFO)
    if not any(isinstance(handler, _Telling) for handler in logger.handlers):
        logger.addHandler(_Telling())


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    lines = [list(header), *([safe(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, strict=True)
        print(
            "  ".join(
                f"{cell:{'<' if column < text_columns else '>'}{width}}"
                for column, (cell, width) in enumerate(cells)
            ).rstrip()
        )


def show_measures(by_variant: Mapping[str, Mapping[str, Any]]) -> None:
    from tagprop.evaluation.measures import TITLES
    from tagprop.views.pages import basis, figure

    first = next(iter(by_variant.values()))
    print(basis(first))
    if first["measured_on"] == "nothing":
        return
    rows = [
        [variant, *(figure(name, measures[name]) for name in TITLES)]
        for variant, measures in by_variant.items()
    ]
    show_table(["Variant", *TITLES.values()], rows)
    queries = {
        variant: measures["queries"] for variant, measures in by_variant.items() if "queries" in measures
    }
    if queries:
        names = ["map", "single", "multi", "easy", "difficult", "bep"]
        print(f"\nRetrieval, over {next(iter(queries.values()))['count']:,} queries of one or more tags.")
        rows = [
            [variant, *(figure(name, figures[name]) for name in names)]
            for variant, figures in queries.items()
        ]
        show_table(["Variant", *(TITLES.get(name, name) for name in names)], rows)


def show_checks(found: Mapping[str, Any]) -> None:
    from tagprop.views.pages import CHECKED_TITLES, checked

    if rows := checked(found):
        show_table(CHECKED_TITLES, rows)
    if line := found["line"]:
        print(line_in_words(line))


def line_in_words(line: Mapping[str, Any]) -> str:
    command = f"tagprop checks --accept-above {line['min_precision']} --preview"
    return f"{line['statement']} `{command}` shows what you can accept in bulk."


def show_quality(status: Mapping[str, Any]) -> None:
    """All that a status says of how far to trust the model as a whole."""
    from tagprop.views.pages import baselines

    show_measures({status["settings"]["variant"]: status["measures"]})
    if status["baselines"]:
        print(baselines(status["baselines"]))
    print(status["probabilities"]["statement"])
    show_checks(status["checks"])
