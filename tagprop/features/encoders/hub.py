"""A model's files, in a folder or from Hugging Face. The hub is never asked for a file that is cached."""

import hashlib
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tagprop.errors import InputError, RunError

_PROGRESS_SECONDS = 5
_REFUSAL_STATUSES = (400, 401, 403, 404, 410)
_VISIBLE = "[!.]*"
_WITHOUT_THE_HUB = (
    "Or copy the model from another machine into a folder, and name that in --descriptors, as in "
    "`fast:./model`. With tagged images, `--descriptors paper` needs no model."
)


def is_folder(model: str) -> bool:
    return Path(model).is_absolute()


def current_revision(model: str) -> str:
    """Identify a model's version: its commit on the hub, or a digest of its folder's weights and settings."""
    if is_folder(model):
        return _digest_of_folder(model)
    from huggingface_hub import hf_hub_download

    with _explain_failures(model):
        return Path(hf_hub_download(model, "config.json")).parent.name


def check_revision(model: str, revision: str) -> None:
    """Refuse a model's folder that has changed since it had this revision."""
    # Release 0.1.0 counted hidden files too, such as the `._config.json` that macOS leaves on a network disk.
    if is_folder(model) and revision not in (_digest_of_folder(model, glob) for glob in (_VISIBLE, "*")):
        raise InputError(
            f"The model in {model} is not the one that this store's images were described with, and "
            "their vectors cannot be mixed. Restore it, or run with --refit to describe every image again."
        )


def file_of(model: str, revision: str, *names: str, otherwise: str = _WITHOUT_THE_HUB) -> Path:
    """Find the first of the named files that the model has, and download it unless it is cached.

    `otherwise` tells a user what to do if the hub cannot be had.
    """
    if is_folder(model):
        for name in names:
            if Path(model, name).exists():
                return Path(model, name)
        raise InputError(f"The model in {model} has no {' or '.join(names)}.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for name in names:
        if isinstance(cached := try_to_load_from_cache(model, name, revision=revision), str):
            return Path(cached)
    try:
        with _explain_failures(model, otherwise):
            return Path(hf_hub_download(model, names[0], revision=revision, tqdm_class=_progress(model)))
    except InputError:
        if len(names) == 1:
            raise
        return file_of(model, revision, *names[1:])


def settings_of(model: str, revision: str, *names: str) -> dict[str, Any]:
    """Read the first of the named JSON files that the model has."""
    path = file_of(model, revision, *names)
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read the model's {path}: {first_line(error)}") from None


def _digest_of_folder(model: str, pattern: str = _VISIBLE) -> str:
    files = sorted(path for path in Path(model).glob(pattern) if path.suffix in (".safetensors", ".json"))
    if not files:
        raise InputError(f"{model} is not a folder with a model in it.")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def _explain_failures(model: str, otherwise: str = _WITHOUT_THE_HUB) -> Iterator[None]:
    """Turn the hub's refusal into an InputError, and any other failure into a RunError, which is retried."""
    from huggingface_hub import constants
    from huggingface_hub.errors import HFValidationError

    try:
        yield
    except Exception as error:  # The hub's HTTP library has errors of its own.
        cause = error.__cause__ or error
        responses = (getattr(failure, "response", None) for failure in (error, cause))
        is_refused = any(getattr(response, "status_code", 0) in _REFUSAL_STATUSES for response in responses)
        problem = f"Cannot get the model {model} from Hugging Face: {first_line(cause).rstrip('.')}."
        if is_refused or isinstance(error, HFValidationError):
            advice = "Check its name, and set HF_TOKEN if it is not public."
            raise InputError(f"{problem} {advice} {otherwise}") from None
        if constants.HF_HUB_OFFLINE:
            advice = "It is not cached, so run once without HF_HUB_OFFLINE."
            raise InputError(f"{problem} {advice} {otherwise}") from None
        raise RunError(
            f"{problem} Check the connection and the free space in {constants.HF_HUB_CACHE}, and run again. "
            f"{otherwise}"
        ) from None


def _progress(model: str) -> type:
    """Build a tqdm class that prints plain lines, which suit a worker's log as well as a terminal."""
    from tqdm import tqdm

    class Lines(tqdm):
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)
            self._last_printed = 0.0

        def update(self, n_bytes: float = 1) -> None:
            self.n += n_bytes
            is_due = self.n == self.total or time.monotonic() > self._last_printed + _PROGRESS_SECONDS
            if is_due and (self.total or 0) > 1e6:
                self._last_printed = time.monotonic()
                amount = f"{self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
                print(f"Downloading {model}: {amount}", file=sys.stderr)

    return Lines


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
