"""The files of the face detector and of the face model, on the hub or in a folder, and running them."""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.encoders import hub
from tagprop.features.encoders.fast.encoder import INSTALL_COMMAND
from tagprop.settings import DEFAULT_FACES
from tagprop.sources.user_files import sha256_of_file
from tagprop.store.files.locations import Location
from tagprop.store.records import fingerprint

# OpenCV's own repositories: YuNet has the MIT licence, and SFace that of Apache 2.0.
DETECTOR = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
FACE_MODEL = "opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx"
FACE_SIDE = 112

_WITHOUT_THE_HUB = (
    f"Or put {DETECTOR[1]} and {FACE_MODEL[1]} from OpenCV's model zoo into a folder, and name that folder "
    "with --faces."
)
_MIN_CONFIDENCE, _MAX_OVERLAP = 0.8, 0.3
# YuNet finds faces of up to about 300 pixels, so it looks at an image in two sizes. Sides are in its steps.
_DETECTION_SIDES, _STEP = (896, 256), 32


class FaceFiles(NamedTuple):
    detector: Path
    face_model: Path | None

    @property
    def revision(self) -> str:
        return fingerprint([sha256_of_file(Location(str(path))) for path in self if path])


def face_files(source: str) -> FaceFiles:
    """Find the models that the setting `faces` names. In a folder, the detector is known by its name."""
    if source == DEFAULT_FACES:
        if not find_spec("huggingface_hub"):
            raise InputError(f"The default face models need an extra: {INSTALL_COMMAND}. {_WITHOUT_THE_HUB}")
        files = (
            hub.file_of(model, "main", name, otherwise=_WITHOUT_THE_HUB)
            for model, name in (DETECTOR, FACE_MODEL)
        )
        return FaceFiles(*files)
    found = sorted(path for path in Path(source).glob("[!.]*") if path.suffix.lower() == ".onnx")
    detectors = [path for path in found if "yunet" in path.name.lower() or "detect" in path.name.lower()]
    others = [path for path in found if path not in detectors]
    if len(detectors) != 1 or len(others) > 1:
        raise InputError(
            f"--faces needs `{DEFAULT_FACES}`, or a folder with one ONNX file that has `yunet` or `detect` "
            f"in its name, and at most one more for the face model. {source} has "
            f"{', '.join(path.name for path in found) or 'none'}."
        )
    return FaceFiles(detectors[0], others[0] if others else None)


@cache
def load(source: str, revision: str) -> "FaceModels":
    if (files := face_files(source)).revision != revision:
        raise InputError(
            f"The face models in {source} are not those that this store's faces were found with. Restore "
            "them, or run again to find every face anew."
        )
    return FaceModels(files)


class FaceModels:
    """OpenCV runs both. One of its networks serves one thread at a time."""

    def __init__(self, files: FaceFiles) -> None:
        self._lock, self.has_face_model = threading.Lock(), files.face_model is not None
        cv2.utils.logging.setLogLevel(
            cv2.utils.logging.LOG_LEVEL_SILENT
        )  # Its errors come as exceptions too.
        try:
            path, kind = files.detector, "a YuNet face detector"
            self._detector = cv2.FaceDetectorYN.create(
                str(path), "", (_STEP, _STEP), _MIN_CONFIDENCE, _MAX_OVERLAP
            )
            self.detect(np.zeros((FACE_SIDE, FACE_SIDE, 3), np.uint8))
            if files.face_model:
                path, kind = (
                    files.face_model,
                    f"a face model that takes 1 × 3 × {FACE_SIDE} × {FACE_SIDE} numbers",
                )
                self._face_model = cv2.dnn.readNetFromONNX(str(path))
                self.embed(np.zeros((FACE_SIDE, FACE_SIDE, 3), np.uint8))
        except cv2.error as error:
            raise InputError(f"{path} cannot be run as {kind}: {error.err.strip()}") from None

    def detect(self, rgb: Array) -> Array:
        """Faces × 14, in pixels: x, y, width and height, and then x and y of the eyes, nose and mouth."""
        found = np.vstack([self._detect_at(rgb, side) for side in _DETECTION_SIDES])
        kept = cv2.dnn.NMSBoxes(found[:, :4].tolist(), found[:, -1].tolist(), _MIN_CONFIDENCE, _MAX_OVERLAP)
        return found[np.array(kept, int), :-1]

    def embed(self, face: Array) -> Array:
        """The vector of an aligned face. The model gets red, green and blue from 0 to 255, as SFace does."""
        with self._lock:
            self._face_model.setInput(face.transpose(2, 0, 1)[None].astype(np.float32))
            return self._face_model.forward().ravel()

    def _detect_at(self, rgb: Array, side: int) -> Array:
        scale = side / max(rgb.shape[:2])
        width, height = (max(1, round(scale * length)) for length in rgb.shape[1::-1])
        padded = np.zeros((-(-height // _STEP) * _STEP, -(-width // _STEP) * _STEP, 3), np.uint8)
        padded[:height, :width] = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)[..., ::-1]
        with self._lock:
            self._detector.setInputSize(padded.shape[1::-1])
            found = self._detector.detect(padded)[1]
        return np.empty((0, 15)) if found is None else found / [*[scale] * 14, 1]
