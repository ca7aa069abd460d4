"""A version's people: the faces that the owner's names mean, and whom they find on other images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.model.faces.learning import Learner
from tagprop.model.faces.people import NO_FACE_LOGIT, Person, face_logits, image_logits
from tagprop.model.faces.space import Faces, FaceSpace
from tagprop.scoring.locating import Where
from tagprop.scoring.neighbour_search import Read
from tagprop.store.arrays import ragged
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.examples import People
from tagprop.store.cache import cached_model
from tagprop.store.manifest import FACES, Manifest
from tagprop.store.snapshot import Snapshot

_PERSON_ARRAYS = ("points", "ids", "rejected")


def faces_of(manifest: Manifest, read: Read, ids: Ids) -> Faces:
    """The faces of the images that `read` reads. The version must have faces."""
    kind = manifest.item(FACES)
    assert kind
    return Faces.of_images(read(FACES).tolist(), ids, kind.length)


def stored_faces(snapshot: Snapshot, ids: Ids) -> Faces:
    reader = snapshot.descriptors()
    return faces_of(snapshot.manifest, lambda which: reader.read(ids, which), ids)


@dataclass(frozen=True)
class KnownPeople:
    space: FaceSpace
    sample: Faces
    by_tag: Mapping[int, Person]

    @cached_property
    def learner(self) -> Learner:
        return Learner(self.space, self.sample)

    def with_person(self, tag_id: int, person: Person) -> "KnownPeople":
        return KnownPeople(self.space, self.sample, {**self.by_tag, tag_id: person})

    def face_logits(self, faces: Faces, tag_ids: Sequence[int]) -> Array:
        """Faces × tags. A tag that is nobody's here is on no face."""
        logits = np.full((len(faces.ids), len(tag_ids)), NO_FACE_LOGIT)
        if self.by_tag and len(faces.ids):
            of_all = face_logits(list(self.by_tag.values()), self.space.points(faces), faces.ids)
            columns = dict(zip(self.by_tag, of_all.T, strict=True))
            for column, tag_id in enumerate(tag_ids):
                logits[:, column] = columns.get(tag_id, NO_FACE_LOGIT)
        return logits

    def logits(self, faces: Faces, n_images: int, tag_ids: Sequence[int]) -> Array:
        """Images × tags."""
        return image_logits(self.face_logits(faces, tag_ids), faces.images, n_images)

    def likeliest(self, faces: Faces, tag_id: int) -> int | None:
        """The position of the face that is most like a person's, or None if there is no face."""
        if not (len(faces.ids) and (person := self.by_tag.get(tag_id))):
            return None
        points = self.space.points(faces)
        if len(own := person.points[person.ids == faces.ids[0]]):  # The image is one of the examples.
            return int((points[person.whitening] @ own[0]).argmax())
        return int(
            np.lexsort((person.z_scores(points, faces.ids), self.face_logits(faces, [tag_id])[:, 0]))[-1]
        )

    def where(self, faces: Faces, tag_id: int) -> Where:
        """Where a person is among the faces of one image."""
        position = self.likeliest(faces, tag_id)
        return Where() if position is None else Where.at(*faces.records[position][["box", "time"]])

    def support(self, faces: Faces, tag_id: int) -> tuple[Ids, Array]:
        """The images of a person's examples, and how much each speaks for the likeliest of some faces."""
        if (position := self.likeliest(faces, tag_id)) is None:
            return np.empty(0, np.int32), np.empty(0)
        person = self.by_tag[tag_id]
        [point] = self.space.points(faces.take(np.array([position])))[person.whitening]
        return person.ids, np.maximum(person.points @ point - person.centre, 0) * (person.ids != faces.ids[0])

    def write(self, stored: People, output: TaskOutput) -> dict[int, dict[str, float]]:
        """Write the arrays, and give the `people` of the summary."""
        arrays = self.space._asdict() | {"sample": ragged([self.sample.records.tobytes()])}
        arrays["sample_ids"] = self.sample.ids
        for name in _PERSON_ARRAYS if self.by_tag else ():
            kind = np.int32 if name == "ids" else np.float32
            arrays[f"person_{name}"] = ragged(
                getattr(one, name).astype(kind).tobytes() for one in self.by_tag.values()
            )
        for name, values in arrays.items():
            stored.array(name).write_whole(output, values)
        return {
            tag_id: {name: value for name, value in person._asdict().items() if name not in _PERSON_ARRAYS}
            for tag_id, person in self.by_tag.items()
        }


def open_people(snapshot: Snapshot) -> KnownPeople | None:
    """None where the version has no faces, as after the owner has deleted them."""
    kind = snapshot.manifest.item(FACES)
    if not (kind and People in snapshot and snapshot[People].summary.has_sample):
        return None
    return _open(snapshot[People], kind.length)


@cached_model
def _open(stored: People, length: int) -> KnownPeople:
    summary = stored.summary
    space = FaceSpace(*(stored.array(name).whole() for name in FaceSpace._fields))
    records = Faces.of_images(stored.array("sample").whole().tolist(), np.zeros(1, np.int32), length).records
    ids, by_tag = stored.array("sample_ids").whole(), {}
    rows = (stored.array(f"person_{name}").whole() if summary.people else () for name in _PERSON_ARRAYS)
    for (tag_id, numbers), points, its_ids, rejected in zip(summary.people.items(), *rows, strict=True):
        by_tag[tag_id] = Person(
            int(numbers["whitening"]),
            np.frombuffer(points, np.float32).reshape(-1, length),
            np.frombuffer(its_ids, np.int32),
            numbers["centre"],
            numbers["spread"],
            int(numbers["n_strangers"]),
            numbers["level"],
            np.frombuffer(rejected, np.float32).reshape(-1, length),
        )
    return KnownPeople(space, Faces(records, ids, np.unique(ids, return_inverse=True)[1]), by_tag)
