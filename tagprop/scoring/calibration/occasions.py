"""Tags that name an occasion, such as a trip's country, and how likely those can be in a new event.

Folds cannot test a tag whose examples lie in one or two events, so it is judged by how it was given. A thing
that is seen is on a few of a day's images, or those look alike, or its name finds them. A place is on them
all, whatever they show.
"""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.evaluation.events import probability_limits
from tagprop.scoring import tag_names
from tagprop.scoring.landmarks import Landmarks
from tagprop.store.arrays import in_batches
from tagprop.store.artifacts.events import Events
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot

_EXAMPLES_A_TAG, _TAGS_A_TASK = 16, 64


def limits_in_new_events(cluster: Cluster, snapshot: Snapshot) -> Array:
    """For each tag, the probability that it cannot exceed in a new event. It is 1 for most."""
    catalog, events = snapshot.catalog, snapshot[Events].summary
    limits = partial(probability_limits, np.array(events.by_tag), events.n_tagged, np.array(events.coverage))
    # The examples are looked at only where the worst that they could show would limit the tag.
    distances, by_name = np.ones(len(catalog.vocabulary)), np.zeros(len(catalog.vocabulary))
    if not len(suspects := np.flatnonzero(limits(distances, by_name) < 1)):
        return limits(distances, by_name)
    sampled_tags, ids = (column.to_numpy() for column in catalog.sample_of_examples(_EXAMPLES_A_TAG).columns)
    examples = [(tag_id, ids[sampled_tags == tag_id]) for tag_id in suspects]
    batches = [dict(batch) for batch in in_batches(examples, _TAGS_A_TASK)]
    distances[suspects] = np.concatenate(
        cluster.map("predict-occasions", partial(_distances, snapshot), batches)
    )
    if TagNames in snapshot:
        match = partial(_name_probabilities, snapshot, tag_names.sample_ids(catalog))
        by_name[suspects] = np.concatenate(cluster.map("predict-occasions-names", match, batches))
    return limits(distances, by_name)


def _distances(snapshot: Snapshot, examples: dict[int, Ids]) -> list[float]:
    """The mean distance among each tag's examples, where 1 is that of a random pair."""
    reader, n_descriptors = snapshot.descriptors(), len(snapshot.manifest.descriptors)
    ids = np.unique(np.concatenate(list(examples.values())))
    landmarks = Landmarks(reader, ids, [1 / n_descriptors] * n_descriptors)
    distances = landmarks.distances(partial(reader.read, ids), len(ids))
    positions = (np.searchsorted(ids, of_tag) for of_tag in examples.values())
    return [distances[np.ix_(at, at)].sum() / (len(at) * (len(at) - 1)) for at in positions]


def _name_probabilities(snapshot: Snapshot, sampled: Ids, examples: dict[int, Ids]) -> list[float]:
    """The mean probability of each tag on its examples, from its name alone."""
    ids = np.unique(np.concatenate([sampled, *examples.values()]))
    probabilities = tag_names.sample_matches(snapshot, ids).probabilities(np.array(list(examples)))
    return [
        of_tag[np.searchsorted(ids, its_ids)].mean()
        for of_tag, its_ids in zip(probabilities.T, examples.values(), strict=True)
    ]
