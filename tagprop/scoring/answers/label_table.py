"""The owner's decisions at one moment, as a table of the decided images of one version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from tagprop.catalog.branches import Branch, Branches
from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.decisions.entries import OwnersAction
from tagprop.catalog.image_sets import NO_IDS, is_among, union
from tagprop.catalog.rows import checks_of
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError, unknown
from tagprop.model.boxes import rounded
from tagprop.sources.names.spelling import tag_key
from tagprop.store.arrays import ranges
from tagprop.store.cache import cached_model
from tagprop.store.catalog.catalog import Catalog, Check
from tagprop.store.catalog.images import Reviewed

# One decision on an image and a tag.
_LABEL = np.dtype(
    [
        ("hash_prefix", np.uint64),
        ("id", np.int32),
        ("tag_id", np.int32),
        ("is_accepted", bool),
        ("is_seen", bool),  # It was not made in bulk.
        ("teaches", bool),  # It is seen, answers no check, and is not on a test image.
        ("is_learnt", bool),  # The run trained on the image, as it was marked as done.
        ("box", np.float32, 4),  # Zeros for none.
    ]
)


@dataclass(frozen=True)
class LabelTable:
    """Tags that are new since the run have the ids after the catalog's. All lists of ids ascend."""

    vocabulary: Vocabulary
    n_modelled: int  # The number of tags that the run had.
    merged: Mapping[int, int]  # From the id of each tag that was merged away to the id that it went into.
    descriptions: Mapping[str, str]  # Of the tags that the owner has defined.
    labels: Array = field(default_factory=lambda: np.empty(0, _LABEL))  # Sorted by id, and then by tag.
    done_ids: Ids = field(default_factory=NO_IDS.copy)
    checks: Sequence[Check] = ()  # All that were drawn.

    @property
    def tags(self) -> Sequence[str]:
        return self.vocabulary.tags

    def updated(self, catalog: Catalog, by_id: Mapping[int, DecidedLabels]) -> "LabelTable":
        """Replace the decisions on some images. Those on other images are only copied, as arrays."""
        ids = np.array(sorted(by_id), np.int32)
        images, entries = catalog.at(ids), []
        checks = [check for check in self.checks if check.image_id not in by_id]
        facts = ids, images.hash_prefixes, images.test, images.training & images.done
        for image_id, prefix, is_test, is_learnt in zip(*(column.tolist() for column in facts), strict=True):
            decided = by_id[image_id]
            drawn = checks_of(decided, self.vocabulary) if decided.asked and not is_test else []
            checks += [Check(image_id, *check) for check in drawn]
            checked = {tag_id for tag_id, *_ in drawn}
            seen = self.vocabulary.decided(decided.tags.values())
            in_bulk = dict.fromkeys(self.vocabulary.ids_of(decided.unseen.values()), True)
            boxes = {
                tag_id: box
                for key, box in decided.boxes.items()
                for tag_id in self.vocabulary.ids_of([decided.tags[key][0]])
            }
            for tag_id, is_accepted in sorted((in_bulk | seen).items()):
                teaches = tag_id in seen and tag_id not in checked and not is_test
                flags = is_accepted, tag_id in seen, teaches, is_learnt
                entries.append((prefix, image_id, tag_id, *flags, boxes.get(tag_id, 0)))
        new, kept = np.array(entries, _LABEL), self.labels.compress(~is_among(self.labels["id"], ids))
        is_done = [by_id[image_id].done for image_id in ids.tolist()]
        return replace(
            self,
            labels=np.insert(kept, np.searchsorted(kept["id"], new["id"]), new),
            done_ids=union(self.done_ids[~is_among(self.done_ids, ids)], ids.compress(is_done)),
            checks=checks,
        )

    def of_tag(self, tag_id: int) -> Array:
        """One tag's entries of `labels`."""
        return self.labels.compress(self._tag_ids == tag_id)

    def answers(self, tag_id: int) -> Array:
        """One tag's entries of `labels` that teach its classifier."""
        labels = self.of_tag(tag_id)
        return labels.compress(labels["teaches"])

    def boxes(self, tag_id: int) -> dict[int, list[float]]:
        """The box that the owner drew for a tag, by the image's id."""
        labels = self.of_tag(tag_id)
        labels = labels[labels["box"].any(axis=1)]
        return dict(zip(labels["id"].tolist(), map(rounded, labels["box"]), strict=True))

    def accepted_ids(self, tag_id: int | None = None) -> Ids:
        """The images that have a tag, or else any tag, accepted."""
        labels = self.labels if tag_id is None else self.of_tag(tag_id)
        return union(labels["id"][labels["is_accepted"]])

    def rejected_ids(self, tag_id: int) -> Ids:
        labels = self.of_tag(tag_id)
        return labels["id"][~labels["is_accepted"]]

    def at(self, ids: Ids) -> Reviewed:
        starts = np.searchsorted(self._ids, ids.astype(np.int32), "left")
        counts = np.searchsorted(self._ids, ids.astype(np.int32), "right") - starts
        labels, images = self.labels.take(ranges(starts, counts)), np.repeat(np.arange(len(ids)), counts)
        accepted, rejected = (
            sparse.csr_array((kind[kind], (images[kind], labels["tag_id"][kind])), (len(ids), len(self.tags)))
            for kind in (labels["is_accepted"], ~labels["is_accepted"])
        )
        return Reviewed(accepted, rejected, is_among(ids, self.done_ids))

    def state(self, image_id: int, tag: str | None) -> OwnersAction:
        """The action that is in force on an image and a tag, or on the image as a whole."""
        if not tag:
            return "done" if image_id in self.done_ids else "reopen"
        labels = self._of_image(image_id)
        is_accepted = labels["is_accepted"][labels["tag_id"] == self.find(tag)]
        return "clear" if not len(is_accepted) else "accept" if is_accepted[0] else "reject"

    def box(self, image_id: int, tag_id: int) -> list[float] | None:
        labels = self._of_image(image_id)
        return next((rounded(box) for box in labels["box"][labels["tag_id"] == tag_id] if box.any()), None)

    def _of_image(self, image_id: int) -> Array:
        return self.labels[slice(*np.searchsorted(self._ids, np.array([image_id, image_id + 1], np.int32)))]

    def is_in_use(self, tag_id: int) -> bool:
        """A new tag goes with its last decision, unless it was defined."""
        if tag_id < self.n_modelled:
            return tag_id not in self.merged and tag_id not in self.deleted_ids
        return self.tags[tag_id] in self.descriptions or tag_id in self.decided_tag_ids

    def tag_ids(self) -> list[int]:
        return [tag_id for tag_id in range(len(self.tags)) if tag_id not in self.retired_ids]

    @cached_property
    def deleted_ids(self) -> frozenset[int]:
        """Those of the run's tags that the owner has deleted since."""
        deleted = self.vocabulary.thesaurus.deleted
        return frozenset(
            tag_id for tag_id, tag in enumerate(self.tags) if deleted and tag_key(tag) in deleted
        )

    @cached_property
    def retired_ids(self) -> frozenset[int]:
        """The tags that are neither listed nor proposed. A new one that has only rejections may be a slip."""
        new_ids = range(self.n_modelled, len(self.tags))
        undefined = {tag_id for tag_id in new_ids if self.tags[tag_id] not in self.descriptions}
        accepted = np.unique(self._tag_ids[self.labels["is_accepted"]]).tolist() if undefined else []
        return self.deleted_ids.union(self.merged, undefined.difference(accepted))

    def find(self, tag: str) -> int | None:
        """Find the id of a tag by any of its spellings and earlier names."""
        return next(filter(self.is_in_use, self.vocabulary.ids_of([tag])), None)

    def tag_id(self, tag: str) -> int:
        if (tag_id := self.find(tag)) is None:
            raise self._unknown(tag)
        return tag_id

    def branch(self, name: str) -> Branch:
        """Find a tag with all that lies below it, or a level of the hierarchy that is no tag itself."""
        branch = _branches(self.vocabulary).named(name, self.find(name))
        if branch and any(map(self.is_in_use, branch.tag_ids)):
            return branch._replace(tag_ids=[one for one in branch.tag_ids if one not in self.deleted_ids])
        raise self._unknown(name)

    def _unknown(self, name: str) -> InputError:
        return unknown("tag", name, [self.tags[tag_id] for tag_id in self.tag_ids()])

    @cached_property
    def decided_tag_ids(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(np.bincount(self._tag_ids)).tolist())

    @cached_property
    def answered_checks(self) -> list[Check]:
        return sorted(check for check in self.checks if check.right is not None)

    @cached_property
    def waiting_checks(self) -> list[Check]:
        unanswered = (
            check for check in self.checks if check.right is None and check.tag_id not in self.retired_ids
        )
        return [check for check in unanswered if check.image_id not in self.done_ids]

    @cached_property
    def _ids(self) -> Ids:
        """A column is many times quicker to search when it is contiguous."""
        return self.labels["id"].copy()

    @cached_property
    def _tag_ids(self) -> Ids:
        return self.labels["tag_id"].copy()


@cached_model
def _branches(vocabulary: Vocabulary) -> Branches:
    return Branches(vocabulary.tags, vocabulary.parents)
