"""The time at which each film of a list shows what was asked for."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tagprop.compiled import Ids
from tagprop.scoring.locating import Where
from tagprop.scoring.pictures import Pictures
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.similarity.texts import TextMatch
from tagprop.sources.decoding.films import is_film
from tagprop.store.manifest import FRAMES

MAX_TIMED = 1000  # Each film of a list takes some milliseconds, so only the first ones get their time.


def film_times(
    scorer: Scorer, ids: Ids, paths: Sequence[str], asked: Sequence[int] | Ids | TextMatch
) -> list[dict[str, float]]:
    """For each image, {"time": seconds} or nothing. `asked` is a text, or has a tag's id for each image."""
    snapshot, times = scorer.head.snapshot, [dict[str, float]() for _ in paths]
    films = [position for position, path in enumerate(paths) if is_film(path)][:MAX_TIMED]
    if not (films and snapshot.manifest.item(FRAMES)):
        return times
    distinct = np.unique(ids[films])
    of_films = Pictures(snapshot.manifest, partial(snapshot.descriptors().read, distinct), len(distinct))
    for position in films:
        pictures = of_films.only(np.searchsorted(distinct, ids[[position]]))
        if isinstance(asked, TextMatch):
            where = Where.at(
                None, pictures.times[asked.evidence_by_picture(pictures.read_images, 1).argmax()]
            )
        else:
            where = scorer.where(pictures, int(ids[position]), int(asked[position]))
        times[position] = {} if where.time is None else {"time": where.time}
    return times
