"""Synthetic films, made from stills. They have no camera noise, motion blur or people who move."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageOps

FRAME_RATE = 10


def shots(
    stills: Sequence[tuple[Image.Image, float]], size: tuple[int, int], rate: int = FRAME_RATE
) -> Iterator[np.ndarray]:
    """The frames of a slow pan over each still, for its number of seconds."""
    margin = size[0] // 20
    for still, seconds in stills:
        wide, n_frames = (
            np.asarray(ImageOps.fit(still.convert("RGB"), (size[0] + margin, size[1]))),
            round(seconds * rate),
        )
        for number in range(n_frames):
            yield np.ascontiguousarray(wide[:, (left := margin * number // n_frames) : left + size[0]])


def write_film(
    path: Path,
    frames: Iterable[np.ndarray],
    codec: str = "libx264",
    rate: int = FRAME_RATE,
    times: Sequence[float] | None = None,
    key_interval: int = 250,
    rotation: int = 0,
    metadata: dict[str, str] | None = None,
    options: dict[str, str] | None = None,
    **of_codec: Any,
) -> Path:
    """Key frames come at a fixed interval, as a camera's do, and not at the cuts. `times` are in seconds."""
    with av.open(
        path, "w", format="mpegts" if path.suffix.lower() == ".mts" else None, options=options
    ) as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(
            codec, rate, {"preset": "veryfast", "sc_threshold": "0", "x265-params": "log-level=none"}
        )
        stream.codec_context.gop_size, stream.codec_context.thread_count = key_interval, 1
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for name, value in of_codec.items():
            setattr(stream.codec_context, name, value)
        for number, rgb in enumerate(frames):
            if not number:
                stream.height, stream.width = rgb.shape[:2]
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24" if rgb.dtype == np.uint8 else "rgb48le")
            if "colorspace" in of_codec:
                frame = frame.reformat(
                    format=stream.pix_fmt, dst_colorspace=of_codec["colorspace"], dst_color_range="MPEG"
                )
            frame.pts = round(1000 * times[number]) if times else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
