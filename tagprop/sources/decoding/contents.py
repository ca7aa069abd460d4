"""The pixels of any file of a collection: a still image, an animation or a film."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from tagprop.compiled import Array
from tagprop.sources.decoding import films, images
from tagprop.sources.decoding.limits import MAX_PIXELS, Undecodable, as_undecodable, check_size
from tagprop.sources.decoding.scenes import Frame, one_of_each_scene
from tagprop.store.files.locations import Location

Content = bytes | Location  # A file's bytes, or the place of a film, which may be too large to read whole.

MEDIA_SUFFIXES = images.IMAGE_SUFFIXES.union(films.SUFFIXES)

_ANIMATIONS = (b"GIF8", b"RIFF")
_ANIMATION_STEP = 0.5  # Seconds.
_USUAL_DELAY = 100  # Milliseconds. Browsers show a frame for so long if it states no time.
_MAX_ANIMATED_PIXELS = 20 * MAX_PIXELS  # Of all frames. Each must be decoded to reach the next.


class Pictures(NamedTuple):
    """A still image is one picture, and a film or an animation has one for each scene."""

    pixels: list[Array]  # Each is upright sRGB: height × width × 3.
    times: list[float]  # Empty for a still image.

    def scaled(self, longer_side: int) -> "Pictures":
        return Pictures([images.scaled(rgb, longer_side) for rgb in self.pixels], self.times)


def open_content(content: Content) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open()


def check_file_size(name: str, size: int) -> None:
    if not films.is_film(name):
        check_size(size)


def scenes_in(content: Content, longer_side: int, name: str) -> Pictures | None:
    """The scenes of a film or an animation, or None for a still image."""
    if films.is_film(name):
        with open_content(content) as file:
            scenes = films.scenes_of(file, longer_side)
    elif isinstance(content, bytes) and content.startswith(_ANIMATIONS):
        scenes = one_of_each_scene(_animation(content, longer_side, name))
    else:
        scenes = []
    return Pictures([rgb for _, rgb in scenes], [time for time, _ in scenes]) if scenes else None


def still(
    content: Content, longer_side: int, name: str, time: float | None = None, managed: bool = True
) -> Array:
    """An image's pixels, or one frame of a film."""
    if not films.is_film(name) and isinstance(content, bytes):
        return images.decode(content, longer_side, name, managed=managed)
    with open_content(content) as file:
        return films.frame_at(file, longer_side, time)


def upright_size(location: Location) -> tuple[int, int]:
    """The width and height of a still image, in pixels. For camera RAW, they are those of its preview."""
    with as_undecodable():
        return images.upright_size(location.read(), location.name)


def as_jpeg(rgb: Array) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(rgb).save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def decoders() -> str:
    """A fingerprint of the installed decoders. When it changes, undecodable files are tried again."""
    return images.decoders() + " films" * films.is_installed()


def _animation(data: bytes, longer_side: int, name: str) -> Iterator[Frame]:
    """Some frames of an animation, and none of a still image. Where it is damaged, the animation ends."""
    try:
        with as_undecodable():
            image = images.open_header(io.BytesIO(data), name)
            if not getattr(image, "is_animated", False):
                return
            time, due, max_frames = 0.0, 0.0, _MAX_ANIMATED_PIXELS // int(np.prod(image.size))
            for _, frame in zip(range(max_frames), ImageSequence.Iterator(image), strict=False):
                frame.load()
                end = time + (frame.info.get("duration") or _USUAL_DELAY) / 1000
                if end > due:
                    yield Frame(time, images.resized_pixels(frame.copy(), longer_side, False, True))
                    due = time + _ANIMATION_STEP
                time = end
    except Undecodable:  # If no frame came, decoding it as a still image gives the reason.
        return
