"""From pixels to stored faces: each is found, turned upright and to one size, and given a vector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.encoders.protocol import Network
from tagprop.features.faces import models
from tagprop.model.blending.names import unit
from tagprop.model.faces.space import record_type
from tagprop.sources.decoding.contents import Pictures
from tagprop.store.arrays import ragged
from tagprop.store.manifest import FACES, Descriptor, EncoderModel, text_descriptor
from tagprop.store.records import fingerprint

VERSION = 1  # Raise it with any change to the faces' numbers.
IMAGE_SIDE = 1280
MAX_FACES = 48  # Of one photo or film. The largest are kept.

_MIN_FACE_SIDE = 24  # Pixels. Nobody can be told from a smaller face.
# Where ArcFace and SFace expect the eyes, the nose and the corners of the mouth, as x + iy.
_LANDMARKS = np.array([38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j]) / 112
_ENCODER_MARGIN, _ENCODER_SIDE = 1.3, 224  # An image encoder does better with the hair and the chin.


def crop_encoder(descriptors: Sequence[Descriptor]) -> Descriptor | None:
    """The encoder that describes the faces where there is no face model."""
    position = text_descriptor(descriptors)
    of_encoders = (descriptor for descriptor in descriptors if descriptor.encoder)
    return next(of_encoders, None) if position is None else descriptors[position]


def plan_faces(descriptors: Sequence[Descriptor], source: str) -> Descriptor:
    """Find and try the models that the setting `faces` names. This may download them."""
    revision = models.face_files(source).revision
    loaded, encoder_hash = models.load(source, revision), ""
    if loaded.has_face_model:
        length = len(loaded.embed(np.zeros((models.FACE_SIDE, models.FACE_SIDE, 3), np.uint8)))
    elif encoder := crop_encoder(descriptors):
        encoder_hash = encoder.config_hash
        length = sum(other.length for other in descriptors if other.config_hash == encoder_hash)
    else:
        raise InputError(
            f"{source} has a detector alone, so an image encoder must describe the faces. Add a face model "
            "to that folder, or use `--descriptors fast`."
        )
    return Descriptor(
        name=FACES,
        source="faces",
        config_hash=fingerprint(FACES, VERSION, revision, encoder_hash),
        length=length,
        distance="cosine",
        histogram=None,
        encoder=EncoderModel(model=source, revision=revision, side=IMAGE_SIDE),
    )


@dataclass(frozen=True)
class FaceDescriber:
    kind: Descriptor
    network: Callable[[], Network] | None  # Loads the `crop_encoder`.

    def of_photos(self, images: Sequence[Array]) -> Mapping[str, Array]:
        return {FACES: ragged(self._faces_in([rgb], [np.nan]) for rgb in images)}

    def of_film(self, film: Pictures) -> Mapping[str, Array]:
        return {FACES: ragged([self._faces_in(*film)])}

    def _faces_in(self, pictures: Sequence[Array], times: Sequence[float]) -> bytes:
        assert self.kind.encoder
        loaded = models.load(self.kind.encoder.model, self.kind.encoder.revision)
        found = [
            (rgb, time, face)
            for rgb, time in zip(pictures, times, strict=True)
            for face in loaded.detect(rgb)
            if face[2] >= _MIN_FACE_SIDE
        ]
        records = []
        for rgb, time, face in sorted(found, key=lambda entry: -entry[2][2])[:MAX_FACES]:
            box = np.append(face[:2], face[:2] + face[2:4]) / np.tile(rgb.shape[1::-1], 2)
            records.append((time, box.clip(0, 1), self._vector(loaded, rgb, face[4::2] + 1j * face[5::2])))
        return np.array(records, record_type(self.kind.length)).tobytes()

    def _vector(self, loaded: models.FaceModels, rgb: Array, landmarks: Array) -> Array:
        if loaded.has_face_model:
            return unit(loaded.embed(aligned(rgb, landmarks, models.FACE_SIDE)))
        assert self.network
        by_name = self.network().embed([aligned(rgb, landmarks, _ENCODER_SIDE, _ENCODER_MARGIN)])
        return unit(np.concatenate([unit(vectors[0]) for vectors in by_name.values()]))


def aligned(rgb: Array, landmarks: Array, side: int, margin: float = 1) -> Array:
    """Cut out a face, turned and scaled so that its landmarks, as x + iy, come nearest to their places."""
    centre = 0.5 + 0.5j
    wanted, centred = side * ((_LANDMARKS - centre) / margin + centre), landmarks - landmarks.mean()
    factor = np.vdot(centred, wanted) / max(np.vdot(centred, centred).real, 1)
    shift = wanted.mean() - factor * landmarks.mean()
    if 0 < (scale := abs(factor)) < 1:  # Warping would skip pixels of a large face.
        rgb, factor = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), factor / scale
    matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
    return cv2.warpAffine(rgb, matrix, (side, side), flags=cv2.INTER_CUBIC)
