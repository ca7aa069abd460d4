"""Decoding films with PyAV, which is an extra. A film is read as a stream, and is known by its name."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from tagprop.compiled import Array
from tagprop.sources.decoding import hdr
from tagprop.sources.decoding.limits import MIN_SIDE, Undecodable, check_pixels
from tagprop.sources.decoding.scenes import Frame, one_of_each_scene

SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts")
INSTALL_COMMAND = 'pip install ".[films]"'
NEEDS_EXTRA = f"films need an extra: {INSTALL_COMMAND}"
# A frame is looked at about every second, or in a long film at so many even steps.
MAX_LOOKS = 300

# FFmpeg would also take a playlist for a film, and then fetch whatever that names.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "none"}
_MIN_STEP, _MAX_STEP = 0.9, 1.5  # Between two looks, in intervals. The slack lets key frames serve.
_MAX_WAITING_BYTES = 2**26
_MISSING_SECONDS, _MISSING_FRACTION = 1.5, 0.02  # A film that ends earlier than it says is cut off.
_DECODING_BYTES_PER_PIXEL = 30  # A decoder holds several frames.
_POSTER_SECONDS = 1  # The first frames are often black.


def is_film(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_installed() -> bool:
    return find_spec("av") is not None


@contextmanager
def opened(file: IO[bytes]) -> Iterator[tuple[Any, Any]]:
    """Open a film's container and its stream of pictures. A failure of `file` itself stays an OSError."""
    if not is_installed():
        raise Undecodable(NEEDS_EXTRA)
    import av

    if not file.seek(0, 2):
        raise Undecodable("the file is empty")
    file.seek(0)
    try:
        with av.open(file, "r", container_options=_OPTIONS, metadata_errors="replace") as container:
            cover = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & cover]
            if not streams:
                raise Undecodable("the film has no picture" + ", only sound" * bool(container.streams.audio))
            if not (decoder := streams[0].codec_context):
                raise Undecodable("the film is in a format that cannot be read")
            check_pixels(decoder.width, decoder.height, _DECODING_BYTES_PER_PIXEL)
            decoder.thread_count = 1  # Dask supplies the parallelism.
            yield container, streams[0]
    except av.error.MemoryError:
        raise MemoryError from None
    except av.FFmpegError as error:
        raise Undecodable(f"cut off, damaged or not a film: {error.strerror}") from None


def scenes_of(file: IO[bytes], longer_side: int) -> list[Frame]:
    """One upright sRGB frame of each scene, in the order of time."""
    with opened(file) as (container, stream):
        picture = _Picture(container, stream, longer_side)
        scenes = one_of_each_scene(map(picture.scaled, _Looks(container, stream, picture)))
        if not scenes:
            raise Undecodable("cut off or damaged: none of its frames can be read")
        return [Frame(time, picture.finished(rgb)) for time, rgb in scenes]


def frame_at(file: IO[bytes], longer_side: int, time: float | None = None) -> Array:
    """The upright sRGB frame at a time, or by default one that can stand for the film."""
    with opened(file) as (container, stream):
        picture, shown = _Picture(container, stream, longer_side), None
        if time is None:
            time = min(_POSTER_SECONDS, _seconds_of(container, stream) / 2)
        # Seeking in a transport stream can end after the frame, or after the last key frame.
        for start in (time, time - 15, -15):
            container.seek(picture.first_stamp + int(start / stream.time_base), stream=stream)
            frames = chain.from_iterable(_decoded(stream, packet) for packet in container.demux(stream))
            for frame in frames:
                if picture.time_of(frame) > time + 1e-3 and (shown or start > 0):
                    break
                shown = frame
            if shown:
                return picture.finished(picture.scaled(shown).rgb)
        raise Undecodable("cut off or damaged: none of its frames can be read")


def _seconds_of(container: Any, stream: Any) -> float:
    """The length that a film states, or 0. Of an AVI that is cut off, only the number of frames shows it."""
    by_frames = stream.frames * stream.time_base if container.format.name == "avi" else 0
    return max((container.duration or 0) / 1e6, float(by_frames))


def _decoded(stream: Any, packet: Any) -> list[Any]:
    """A damaged packet costs only its own frames."""
    import av

    with suppress(av.InvalidDataError, av.EOFError):
        return stream.codec_context.decode(packet)
    return []


class _Picture:
    """Turns a stream's frames into pixels. The costly steps wait until a frame is known to be kept."""

    def __init__(self, container: Any, stream: Any, longer_side: int) -> None:
        self._stream, self._longer_side, self._quarter_turns, self._transfer = stream, longer_side, 0, 0
        self.first_stamp = int((container.start_time or 0) / 1e6 / stream.time_base)

    def time_of(self, timed: Any) -> float:
        """The seconds from the start of a frame or a packet. Frames need not come at an even rate."""
        stamp = timed.pts if timed.pts is not None else timed.dts or 0
        return max(float((stamp - self.first_stamp) * self._stream.time_base), 0)

    def scaled(self, frame: Any) -> Frame:
        self._quarter_turns, self._transfer = round(frame.rotation / 90), frame.color_trc
        sides = frame.width * float(self._stream.sample_aspect_ratio or 1), frame.height
        width, height = (max(MIN_SIDE, round(side * self._longer_side / max(sides))) for side in sides)
        pixels = "rgb48le" if self._transfer in (hdr.PQ, hdr.HLG) else "rgb24"
        rgb = frame.to_ndarray(width=width, height=height, format=pixels, interpolation="BICUBIC", threads=1)
        return Frame(self.time_of(frame), rgb)

    def finished(self, rgb: Array) -> Array:
        rgb = hdr.tone_mapped(rgb, self._transfer) if rgb.dtype == np.uint16 else rgb
        return np.ascontiguousarray(np.rot90(rgb, self._quarter_turns))


class _Looks:
    """The frames that are looked at. Others than key frames are decoded only where those lie far apart."""

    def __init__(self, container: Any, stream: Any, picture: _Picture) -> None:
        self._container, self._stream, self._time_of = container, stream, picture.time_of
        self._seconds = _seconds_of(container, stream)
        self._interval, self._last_look = max(1, self._seconds / MAX_LOOKS), -np.inf

    def __iter__(self) -> Iterator[Any]:
        self._stream.codec_context.skip_frame = "NONREF"
        waiting: list[Any] = []  # The packets since the last key frame that are not decoded yet.
        n_waiting_bytes, key_time, is_decoding = 0, None, False
        for packet in self._packets():
            time = self._time_of(packet)
            if packet.is_keyframe:
                yield from self._finish_group(waiting[:1])
                waiting, n_waiting_bytes, key_time, is_decoding = [], 0, time, False
            if key_time is None or time < key_time:  # Such a frame needs the group before.
                continue
            waiting.append(packet)
            n_waiting_bytes += packet.size
            is_decoding |= (
                time > key_time + _MAX_STEP * self._interval or n_waiting_bytes > _MAX_WAITING_BYTES
            )
            if is_decoding:
                yield from self._due(waiting)
                waiting = []
        yield from self._finish_group(waiting if self._last_look < 0 else waiting[:1])

    def _packets(self) -> Iterator[Any]:
        """The picture's packets. At the end, refuse a film whose streams all end before it should."""
        start, end = (self._container.start_time or 0) / 1e6, 0.0
        for packet in self._container.demux():
            if packet.size and (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.size and packet.stream is self._stream:
                yield packet
        # Some containers count their length from 0, and others from their first packet.
        if self._seconds - end > max(_MISSING_SECONDS, _MISSING_FRACTION * self._seconds):
            raise Undecodable(
                f"cut off: it ends after {max(end - start, 0):.0f} of {self._seconds:.0f} seconds"
            )

    def _finish_group(self, packets: list[Any]) -> Iterator[Any]:
        """Decode the last of a group's packets that are needed, and empty the decoder for the next group."""
        is_needed = len(packets) > 1 or any(map(self._is_due, islice(packets, 1)))
        yield from self._due([*(packets if is_needed else []), None])
        self._stream.codec_context.flush_buffers()

    def _due(self, packets: list[Any]) -> Iterator[Any]:
        for frame in chain.from_iterable(_decoded(self._stream, packet) for packet in packets):
            if self._is_due(frame):
                self._last_look = self._time_of(frame)
                yield frame

    def _is_due(self, timed: Any) -> bool:
        return self._time_of(timed) >= self._last_look + _MIN_STEP * self._interval
