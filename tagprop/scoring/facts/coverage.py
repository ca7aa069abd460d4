"""Finding the kinds of fact that mostly the tagged images have.

A rule of such a kind would do well on the tagged images, and so flatter the measures, but fail on the others.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array
from tagprop.features.facts.protocol import FactKind
from tagprop.features.facts.registry import kinds_in
from tagprop.model.fact_rules import Labels
from tagprop.scoring.facts.references import FactNeighbours, References
from tagprop.store.cache import cached_read
from tagprop.store.catalog.catalog import Catalog

SAMPLE_IMAGES = 1024
_MIN_RATIO = 0.5  # Of how often the untagged images have a fact to how often the tagged ones do.


@cached_read
def uneven_kinds_in(catalog: Catalog) -> list[str]:
    """As `uneven_kinds`, by a sample of each side."""
    sides = "teaches", "NOT complete AND NOT test"
    tagged, untagged = (catalog.facts(catalog.sample(side, SAMPLE_IMAGES)) for side in sides)
    return uneven_kinds(tagged, untagged, catalog.has_test_split)


def uneven_kinds(tagged: pa.Table, untagged: pa.Table, has_test_split: bool) -> list[str]:
    """Name those kinds, given the facts of both sides.

    With no untagged image to go by, only a test split can show that the owner writes a fact for other images.
    """
    if not len(tagged):
        return []
    if not len(untagged):
        return [kind.name for kind in kinds_in(tagged) if kind.is_written and not has_test_split]
    no_tags = sparse.csr_array((len(tagged), 0))
    references = References(
        tagged, np.arange(len(tagged)), Labels(np.ones(len(tagged), bool), no_tags, no_tags)
    )
    of_tagged, of_untagged = (FactNeighbours(references, facts) for facts in (tagged, untagged))
    return [
        kind.name
        for kind in kinds_in(tagged)
        if (_coverage(of_untagged, kind) < _MIN_RATIO * _coverage(of_tagged, kind)).any()
    ]


def _coverage(images: FactNeighbours, kind: FactKind) -> Array:
    """The fractions of some images that have a fact, and that find a tagged image by it.

    The second counts only for what the owner writes, as a new trip is rightly out of reach in time and place.
    """
    nearest, has_fact = images.by(kind)
    finds_one = kind.is_written & (nearest.distances.min(axis=1) < kind.reaches[-1])
    return np.array([has_fact.mean(), finds_one.mean()])
