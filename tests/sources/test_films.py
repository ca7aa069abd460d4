"""Reading films: their formats, their frames, their metadata, and those that cannot be read."""

import io
import json
import re
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.footage import write_film
from helpers import exiftool, tags_in
from tagprop.sources.decoding import films
from tagprop.sources.decoding.contents import scenes_in, still
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.decoding.scenes import MAX_FRAMES, Frame, one_of_each_scene
from tagprop.sources.metadata.sidecars import embedded_in
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.files.locations import Location


def picture(seed, size=(96, 64)):
    blocks = np.random.default_rng(seed).integers(30, 226, (2, 3, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST))


def frames(*lengths):
    """Scene number n shows `picture(n)`, for so many frames."""
    return [picture(seed) for seed, length in enumerate(lengths) for _ in range(length)]


def scenes(path, side=96):
    return scenes_in(Location(str(path)) if films.is_film(path.name) else path.read_bytes(), side, path.name)


def is_alike(rgb, other):
    return rgb.shape == other.shape and np.abs(rgb.astype(int) - other).mean() < 6


@pytest.mark.parametrize("key_interval", [1, 10, 250])
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.MOV", "libx265"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "mpeg4"),
        ("a.MTS", "libx264"),
    ],
)
def test_a_scene_of_two_seconds_is_found_wherever_the_key_frames_lie(tmp_path, name, codec, key_interval):
    path = write_film(tmp_path / name, frames(73, 20, 57), codec, key_interval=key_interval)
    pixels, times = scenes(path)
    assert len(pixels) == 3 and all(is_alike(rgb, picture(seed)) for seed, rgb in enumerate(pixels))
    assert times[0] == 0 and 7.3 <= times[1] < 9.3 <= times[2]
    for seed, time in enumerate(times):
        assert is_alike(still(Location(str(path)), 96, name, time), picture(seed))


def test_the_times_of_a_variable_frame_rate_are_the_films_own(tmp_path):
    times = [*np.arange(0, 1, 0.02), 6, 20, 20.5, 21]
    path = write_film(tmp_path / "a.mp4", frames(50, 1, 3), times=times, max_b_frames=0)
    assert scenes(path).times == pytest.approx([0, 6, 20], abs=0.01)


@pytest.mark.parametrize(("degrees", "quarter_turns"), [(90, -1), (180, 2), (270, 1)])
def test_a_film_is_turned_as_its_camera_says(tmp_path, degrees, quarter_turns):
    path = write_film(tmp_path / "a.mp4", frames(5))
    exiftool("-overwrite_original", f"-Rotation={degrees}", path)  # Clockwise.
    assert is_alike(scenes(path).pixels[0], np.rot90(picture(0), quarter_turns))


def test_narrow_pixels_are_stretched(tmp_path):
    path = write_film(tmp_path / "a.mp4", frames(5), sample_aspect_ratio=Fraction(4, 3))
    assert scenes(path, 128).pixels[0].shape == (64, 128, 3)


# ITU-R BT.2408 gives the signals of an 18 % grey card and of white paper.
@pytest.mark.parametrize(("transfer", "grey", "white"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_has_the_brightness_of_an_ordinary_film(tmp_path, transfer, grey, white):
    signal = np.repeat([[grey] * 48 + [white] * 48], 64, axis=0)[..., None].repeat(3, axis=2)
    marks = {"pix_fmt": "yuv420p10le", "color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    path = write_film(tmp_path / "a.mov", [(signal * 65535).astype(np.uint16)] * 3, "libx265", **marks)
    [rgb] = scenes(path).pixels
    assert rgb[32, 10].tolist() == pytest.approx([100] * 3, abs=6) and rgb[32, 85].min() > 235


@pytest.mark.parametrize("name", ["a.gif", "a.webp"])
def test_an_animation_has_scenes_and_a_still_image_has_none(tmp_path, name):
    first, *others = (Image.fromarray(picture(seed)) for seed in range(3))
    first.save(tmp_path / name, save_all=True, append_images=others, duration=[700, 2000, 900], lossless=True)
    pixels, times = scenes(tmp_path / name)
    assert times == pytest.approx([0, 0.7, 2.7]) and is_alike(pixels[2], picture(2))
    first.save(tmp_path / name)
    assert scenes(tmp_path / name) is None


@given(st.lists(st.integers(0, 60), min_size=1, max_size=120))
def test_each_scene_is_kept_once_and_in_order_up_to_the_limit(seeds):
    kept = one_of_each_scene(Frame(time, picture(seed)) for time, seed in enumerate(seeds))
    shown = [seeds[time] for time, _ in kept]
    assert len(set(shown)) == len(shown) == min(len(set(seeds)), MAX_FRAMES)
    assert [time for time, _ in kept] == sorted(time for time, _ in kept)


def test_a_black_opening_is_no_scene_unless_it_is_all_that_there_is(tmp_path):
    black = [np.zeros((64, 96, 3), np.uint8)] * 20
    assert scenes(write_film(tmp_path / "a.mp4", black + frames(20))).times[0] >= 2
    assert scenes(write_film(tmp_path / "b.mp4", black)).times == [0]


def test_two_hours_take_little_memory_and_no_more_frames(tmp_path):
    noise = np.random.default_rng(0)
    seen = (
        picture(number // 8) ^ noise.integers(32, size=(64, 96, 3), dtype=np.uint8) for number in range(3600)
    )
    path = write_film(
        tmp_path / "a.mkv", seen, "mjpeg", times=list(range(0, 7200, 2)), pix_fmt="yuvj420p", qmax=2
    )
    tracemalloc.start()
    times = scenes(path, 32).times
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(times) == MAX_FRAMES and times[-1] > 3600 and peak < path.stat().st_size


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", None),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", None),
        ("a.avi", "mpeg4", None),
    ],
)
def test_a_film_that_is_cut_off_says_so(tmp_path, name, codec, options):
    path = write_film(tmp_path / name, frames(*[2] * 100), codec, key_interval=10, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    with pytest.raises(Undecodable, match="cut off"):
        scenes(path)


def write_sound(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("aac", 8000)
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode())


def test_what_is_no_film_is_refused_with_its_reason(tmp_path):
    write_sound(tmp_path / "sound.mp4")
    (tmp_path / "empty.mov").touch()
    other = write_film(tmp_path / "other.mp4", frames(5))
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {other.name}\n")
    for name, reason in {
        "sound.mp4": "only sound",
        "empty.mov": "is empty",
        "list.mp4": "not a film",
    }.items():
        with pytest.raises(Undecodable, match=reason):
            scenes(tmp_path / name)


@given(st.data())
def test_damage_gives_scenes_or_a_reason(tmp_path_factory, data):
    if not (path := tmp_path_factory.getbasetemp() / "to-damage.mp4").exists():
        write_film(path, frames(15, 15), key_interval=10)
    damaged = bytearray(path.read_bytes())
    for position in data.draw(st.lists(st.integers(0, len(damaged) - 1), max_size=12)):
        damaged[position] ^= 0xFF
    try:
        assert scenes_in(bytes(damaged), 32, "a.mp4").pixels
    except Undecodable as reason:
        assert str(reason)


def test_a_share_that_fails_is_no_fault_of_the_film(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise OSError(5, "Input/output error")

    with pytest.raises(OSError, match="Input/output"):
        films.scenes_of(Failing(write_film(tmp_path / "a.mp4", frames(5)).read_bytes()), 96)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_a_film_has_the_keywords_date_and_place_that_exiftool_wrote(tmp_path, name):
    path = write_film(tmp_path / name, frames(5))
    exiftool(
        "-overwrite_original",
        "-XMP:HierarchicalSubject=Places|Köln",
        "-Keys:CreationDate=2019:06:03 23:30:00+02:00",
        "-QuickTime:CreateDate=2019:06:03 21:30:00",
        "-Keys:GPSCoordinates=50.94, -6.96",
        "-Keys:Make=Apple",
        "-Keys:Model=iPhone 12",
        path,
    )
    found = embedded_in(Location(str(path)), Rules()).keywords()
    assert found.owned == [["Places", "Köln"]] and found.taken == "2019-06-03T23:30:00"
    assert found.facts["position"] == [50.94, -6.96] and found.facts["camera"] == "Apple iPhone 12"


def test_a_containers_own_keywords_and_time_count_where_there_are_no_others(tmp_path):
    metadata = {"KEYWORDS": "sea, Möwe", "creation_time": "2020-02-02T10:00:00Z"}
    found = embedded_in(Location(str(write_film(tmp_path / "a.mkv", frames(5), metadata=metadata))), Rules())
    assert found.keywords().owned == [["sea"], ["Möwe"]] and found.keywords().taken == "2020-02-02T10:00:00"


def as_a_camcorder_writes(path, entries):
    """An MTS file whose first frame has AVCHD's entries, in a message of H.264's for a maker's own data."""
    body = bytes.fromhex(f"17ee8c60f84d11d98cd60800200c9a66 4d44504d {len(entries):02x} {' '.join(entries)}")
    escaped = re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", bytes([6, 5, len(body), *body, 0x80]))
    plain = write_film(path.with_stem("plain"), frames(30))
    with av.open(plain) as source, av.open(path, "w", format="mpegts") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, old in enumerate(packet for packet in source.demux() if packet.size):
            delimiter, rest = bytes(old)[:6], bytes(old)[6:]
            new = av.Packet(delimiter + (b"\0\0\0\1" + escaped) * (number == 0) + rest)
            new.pts, new.dts, new.time_base, new.stream = old.pts, old.dts, old.time_base, stream
            target.mux(new)
    return path


def test_an_mts_file_has_the_date_and_place_that_exiftool_reads(tmp_path):
    south = ["b1 53000000", "b2 00210001", "b3 00330001", "b4 61a803e8"]
    east = ["b5 45000000", "b6 00970001", "b7 000c0001", "b8 00000001"]
    path = as_a_camcorder_writes(tmp_path / "00012.MTS", ["18 02201112", "19 31233005", *south, *east])
    [expected] = json.loads(exiftool("-json", "-n", "-DateTimeOriginal", "-GPSPosition", path))
    found = embedded_in(Location(str(path)), Rules()).keywords()
    assert expected["DateTimeOriginal"].startswith("2011:12:31 23:30:05")
    assert found.taken == "2011-12-31T23:30:05"
    assert found.facts["position"] == pytest.approx(list(map(float, expected["GPSPosition"].split())))


def test_a_camcorder_without_a_clock_or_a_fix_gives_neither(tmp_path):
    unset = ["18 ffffffff", "19 ffffffff", "b1 4e000000", "b2 00000000", "b3 00000000", "b4 00000000"]
    found = embedded_in(Location(str(as_a_camcorder_writes(tmp_path / "a.mts", unset))), Rules()).keywords()
    assert not found.taken and "position" not in found.facts


def test_the_film_of_a_live_photo_is_no_image_of_its_own(tmp_path):
    for stem, n_frames in (("IMG_1", 30), ("holiday", 100)):
        Image.fromarray(picture(n_frames)).save(tmp_path / f"{stem}.jpg")
        write_film(tmp_path / f"{stem}.MOV", frames(n_frames))
    write_film(tmp_path / "short.mov", frames(20))
    (tmp_path / "short.mov.json").write_text(json.dumps([{"SourceFile": "short.mov", "Subject": ["sea"]}]))
    found = tags_in(tmp_path)
    assert set(found) == {"IMG_1.jpg", "holiday.jpg", "holiday.MOV", "short.mov"} and found["short.mov"] == [
        "sea"
    ]
