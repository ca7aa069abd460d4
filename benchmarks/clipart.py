"""A whole run on Open Clip Art, from Debian's openclipart-png and openclipart-svg.

The tags are the contributors' keywords, in lower case, that are on at least 10 drawings. A drawing is for
testing where its PNG's SHA-256 is divisible by 5. Links are left out.
"""

import hashlib
import json
import re
from collections import Counter
from html import unescape
from pathlib import Path
from typing import Any

import tagprop

SOURCE = Path("/usr/share/openclipart")
MIN_DRAWINGS = 10


def prepare(folder: Path, one_in: int = 1) -> tuple[Path, Path]:
    """The images and the table, of the drawings whose PNG's SHA-256 is divisible by `one_in`."""
    name = "clipart" if one_in == 1 else f"clipart-one-in-{one_in}"
    images, table = folder / name, folder / f"{name}.jsonl"
    if table.exists():
        return images, table
    drawings = {}
    for png in sorted((SOURCE / "png").rglob("*.png")):
        path = png.relative_to(SOURCE / "png")
        svg = SOURCE / "svg" / path.with_suffix(".svg")
        data = png.read_bytes()
        digest = int(hashlib.sha256(data).hexdigest(), 16)
        if png.is_symlink() or digest % one_in:
            continue
        # Many of these files are not well-formed XML, so the keywords are cut out as text.
        subjects = (
            re.findall(r"<dc:subject>(.*?)</dc:subject>", svg.read_text("utf-8", "replace"), re.S)
            if svg.exists()
            else []
        )
        keywords = {
            unescape(item).strip().lower() for item in re.findall(r"<rdf:li[^>]*>([^<]*)<", "".join(subjects))
        } - {""}
        (images / path).parent.mkdir(parents=True, exist_ok=True)
        (images / path).write_bytes(data)
        drawings[path.as_posix()] = (keywords, "train" if digest % 5 else "test")
    counts = Counter(keyword for keywords, _ in drawings.values() for keyword in keywords)
    rows = [
        {
            "path": path,
            "tags": sorted(keyword for keyword in keywords if counts[keyword] >= MIN_DRAWINGS),
            "split": split,
        }
        for path, (keywords, split) in drawings.items()
    ]
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return images, table


def measure(folder: Path) -> dict[str, Any]:
    images, table = prepare(folder)
    settings = tagprop.Settings(
        images=images, tags=table, store=folder / "clipart-store", descriptors="paper"
    )
    status = tagprop.run(settings).status()
    return {
        name: status[name]
        for name in ("images", "training", "test", "words", "measures", "skipped", "last_run")
    }
