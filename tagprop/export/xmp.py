"""Proposals into XMP sidecars, for the owner's photo tools."""

import time
from collections import Counter
from typing import Any

from tagprop.errors import InputError
from tagprop.export.protocol import Format, Output, Request
from tagprop.export.sidecar_export import SidecarExport
from tagprop.export.silence import explain_silence
from tagprop.settings import locate
from tagprop.store.files.locations import Location, printable, some_of

_PROGRESS_SECONDS = 5
_PAST_TENSES = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "unchanged": "unchanged",
    "skip": "skipped",
}


class Xmp(Format):
    """Runs a `SidecarExport`, or its undo, and reports what happened to the sidecars."""

    name = "xmp"
    options = ("dry_run", "undo", "stem_names", "tool")

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        if request.undo and request.tags:
            raise InputError("--undo removes all that we added to a sidecar, and so takes no --tag.")
        job = SidecarExport(
            request.answers.snapshot,
            None if request.undo else request.keyword_proposals(),
            Location(locate(request.out)) if request.out else None,
            request.stem_names,
            request.dry_run,
            request.tool,
            request.answers.folder(request.folder),
            review=request.answers.review,
        )
        counts: Counter[str] = Counter()
        skipped, n_with_keywords, told = [], 0, time.monotonic()
        for action, path, reason, changes, has_keywords in job.run():
            counts[action] += 1
            n_with_keywords += has_keywords
            if time.monotonic() > told + _PROGRESS_SECONDS:
                output.tell(f"Sidecars so far: {counts.total():,}.")
                told = time.monotonic()
            if action == "skip":
                skipped.append({"path": printable(path), "reason": printable(reason)})
                output.tell(f"Warning: skipped {path}: {reason}")
            elif job.dry_run and action != "unchanged":
                output.show(f"{action} {path}: {', '.join(changes) or 'no keyword changes'}")
        if job.is_for_lightroom and not request.undo:
            output.tell(
                "Lightroom Classic reads sidecars only for camera RAW files, and not for JPEG, TIFF or DNG. "
                "For those, use --format exiftool."
            )
        if job.lacking_text:
            output.tell(
                "Sidecars that leave out a caption or other text, as the image does not name its code page: "
                f"{some_of(job.lacking_text)}. Name it with `tagprop run --encoding`, such as windows-1251."
            )
        if job.rejections:
            recorded = "would be" if job.dry_run else "are"
            output.tell(
                f"Tags that you deleted in a photo tool, and that {recorded} recorded as rejections: "
                f"{len(job.rejections):,}. `tagprop undo --list` shows them."
            )
        summary = ", ".join(f"{counts[action]:,} {done}" for action, done in _PAST_TENSES.items())
        output.tell(f"Dry run. Sidecars would be: {summary}." if job.dry_run else f"Sidecars: {summary}.")
        if job.proposals and not (n_with_keywords or skipped):
            output.tell(explain_silence(job.proposals))
        return {
            "format": self.name,
            "version": job.snapshot.manifest.version,
            **{done: counts[action] for action, done in _PAST_TENSES.items()},
            "skipped": skipped,
        }
