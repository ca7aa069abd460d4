"""The JSON API's routes that run, export and download. No request names a path."""

import tempfile
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from tagprop.catalog.decisions.entries import as_lines
from tagprop.export import protocol
from tagprop.export.registry import FORMATS
from tagprop.export.tables import STANDARD_OUTPUT
from tagprop.store import upkeep
from tagprop.views.web import shapes
from tagprop.views.web.latest import Current

_FILE_NAMES = {
    "csv": "proposals.csv",
    "parquet": "proposals.parquet",
    "jsonl": "proposals.jsonl",
    "coco": "proposals.coco.json",
    "exiftool": "proposals.args",
    "decisions": "decisions.jsonl",
}
_CHUNK_BYTES = 2**20

router = APIRouter(prefix="/api")


@router.get("/work")
def work(request: Request) -> dict[str, Any] | None:
    """The latest run or export that this server has started."""
    latest = request.app.state.commands.latest()
    return latest and latest._asdict()


@router.post("/work/run")
def run(request: Request, options: shapes.RunOptions) -> None:
    """Start a run, with the store's own settings."""
    flags = {
        "--allow-loss": options.allow_loss,
        "--allow-worse": options.allow_worse,
        "--faces=default": options.faces,
        "--completeness=partial": options.partial,
        f"--detail={options.detail}": options.detail,
    }
    request.app.state.commands.run([flag for flag, is_given in flags.items() if is_given])


@router.post("/work/sidecars")
def sidecars(request: Request, options: shapes.SidecarOptions) -> None:
    """Start an export to the sidecars beside the photos, its preview, or its undo."""
    request.app.state.commands.export_sidecars(options.kind, options.tool)


@router.post("/work/stop")
def stop(request: Request) -> None:
    """A stopped run loses nothing, and the next goes on from there."""
    request.app.state.commands.stop()


@router.post("/faces/forget")
def forget_faces(answers: Current) -> bool:
    """Delete all that the store keeps of faces."""
    return upkeep.forget_faces(answers.snapshot.store)


@router.get("/downloads/{kind}", response_class=StreamingResponse)
def download(
    answers: Current, kind: Literal["csv", "parquet", "jsonl", "coco", "exiftool", "decisions"]
) -> StreamingResponse:
    """The default export, or the log of decisions. It is made whole first, so a failure is no short file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  # The response closes it.
    if kind == "decisions":
        file.write(as_lines(answers.review.log_entries()))
    else:
        silent = protocol.Output(file, lambda _: None, lambda _: None)
        FORMATS[kind].write(protocol.Request(answers, STANDARD_OUTPUT), silent)

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    headers = {
        "Content-Disposition": f'attachment; filename="{_FILE_NAMES[kind]}"',
        "Content-Length": str(file.seek(0, 2)),
    }
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")
