"""The exports that the settings ask of a run. They follow its version, and fail the run where they fail."""

import io
from typing import Any

from tagprop.errors import InputError, RunError
from tagprop.export.protocol import Format, Output, Request
from tagprop.export.registry import format_for
from tagprop.export.tables import FileFormat, is_standard_output
from tagprop.jobs.context import Context
from tagprop.query.answers import Answers
from tagprop.query.current import state_of
from tagprop.settings import Export, Settings
from tagprop.sources.folders.walking import suffix_of
from tagprop.store import records
from tagprop.store.failed_exports import failed_exports, failure_in, note_export
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest


def check_exports(settings: Settings) -> None:
    for export in settings.exports:
        _format_of(export)


def exports(context: Context, published: Manifest) -> Manifest:
    """An export is not repeated if it was whole, and made from the same version and decisions."""
    answers = Answers(context.open(published), context.settings)
    done_file, state = context.store.location / "exported.json", state_of(answers)
    before, done, failures = records.read_or(done_file, []), [], []
    for export in context.settings.exports:
        key = records.fingerprint(state, export.model_dump())
        is_gone = export.out and not Location(export.out).exists()
        if key not in before or is_gone or failed_exports(context.store):
            result = _write(context, answers, export)
            if failure := failure_in(result):
                failures.append(failure)
                continue
            note_export(context.store, _format_of(export).name, answers.folder(export.folder))
        done.append(key)
    if done != before:
        done_file.write(records.encode(done))
    if failures:
        raise RunError(" ".join(failures))
    return published


def _write(context: Context, answers: Answers, export: Export) -> dict[str, Any]:
    request = Request(answers, **export.model_dump(exclude={"format"}))

    def tell(line: str) -> None:
        if not line.startswith("Warning: "):  # The run's failure sums up the warnings.
            context.journal.note(line)

    return _format_of(export).write(request, Output(io.BytesIO(), tell, tell))


def _format_of(export: Export) -> Format:
    chosen = format_for(
        export.format, export.out, export.model_dump(include={"per_image", "stem_names", "tool"})
    )
    if isinstance(chosen, FileFormat) and (not export.out or is_standard_output(export.out)):
        raise InputError("Each table or file for ExifTool among `exports` needs a file as its `out`.")
    if not export.format and suffix_of(export.out or "") not in chosen.suffixes:
        raise InputError(f"Cannot tell the format of {export.out}. End its name in .csv, .parquet or .jsonl.")
    return chosen
