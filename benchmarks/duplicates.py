"""An archive with few tags: its store's size, what five more tagged images write, and its duplicates.

It has 20,000 or 200,000 mixed vectors of 64 numbers, and one in a hundred is a near-copy. The 200 tagged
images have the N_TAGS commonest tags. Each further tag adds about 4 bytes an image. All options are default.
"""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tagprop

from . import mixed, runs
from .page import timed_requests

SIZES, N_TAGGED, N_TAGS, LENGTH = (20_000, 200_000), 200, 30, 64
COPY_NOISE = 0.1  # Its length, beside a vector's of 1.


def measure(folder: Path, sizes: Sequence[int] = SIZES) -> dict[Any, Any]:
    """The ratio is of the last size to the first."""
    figures: dict[Any, Any] = {size: of_size(folder / f"duplicates-{size}", size) for size in sizes}
    small, large = figures[sizes[0]], figures[sizes[-1]]
    return figures | {"request_ratio": large["first_request_seconds"] / small["first_request_seconds"]}


def of_size(folder: Path, n_images: int) -> dict[str, Any]:
    collection, store = mixed.Collection(folder, LENGTH), runs.store_in(folder)
    shutil.rmtree(store, ignore_errors=True)
    n_copies = n_images // 100
    collection.add(n_images - n_copies, tagged_share=1)
    collection.tags = _with_few_tagged(collection.tags)
    collection.add_copies(n_copies, COPY_NOISE)
    collection.save()
    first = runs.measured_run(collection.flags, store)
    (first_request, second_request), _ = timed_requests(store, "/api/duplicates", [{}, {}])
    figures = {
        "words": len(tagprop.StoredCollection(store).vocabulary),
        "store_mb": first["store_mb"],
        "first_request_seconds": first_request,
        "second_request_seconds": second_request,
    }
    groups = {frozenset(group["paths"]) for group in tagprop.StoredCollection(store).duplicates()}
    copies = zip(range(n_copies), range(n_images - n_copies, n_images), strict=True)
    planted = {frozenset(map(mixed.path_of, pair)) for pair in copies}
    figures |= {"copies_found": len(groups & planted) / n_copies, "other_groups": len(groups - planted)}
    collection.tag_five()
    collection.save()
    night = runs.measured_run(collection.flags, store)
    figures["written_for_five_mb"] = night["written_mb"]
    print(n_images, figures, file=sys.stderr, flush=True)
    return figures | {"first": first, "five images tagged": night}


def _with_few_tagged(tags: list[str]) -> list[str]:
    """Keep the commonest tags, on the first N_TAGGED images that have any."""
    counts = Counter(tag for text in tags for tag in text.split(";") if tag)
    common = {tag for tag, _ in counts.most_common(N_TAGS)}
    narrowed = [";".join(tag for tag in text.split(";") if tag in common) for text in tags]
    kept = set([row for row, text in enumerate(narrowed) if text][:N_TAGGED])
    return [text if row in kept else "" for row, text in enumerate(narrowed)]
