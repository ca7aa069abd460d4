"""Whether two images are one picture, judged on the pixels of a miniature of each.

Descriptors say only that two images show the same kind of thing. Here one miniature is laid over the other,
with its tones and colours matched, and the part of the picture that still differs is measured.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from tagprop.compiled import Array, Mask

VERSION = 1  # Raise it with any change to what `miniature` gives.
SIDE, _COLOUR_SIDE = 64, 16
LENGTH = SIDE**2 + 2 * _COLOUR_SIDE**2


class Tolerance(NamedTuple):
    max_change: float  # The fraction of the picture that may differ.
    allows_toned_crop: bool  # A closer shot of a still scene can look like a crop in other tones.


# People delete duplicates, so those must match throughout. Tags and decisions stay true under a date stamp.
FOR_DUPLICATES, FOR_TAGS = Tolerance(0.002, False), Tolerance(0.05, True)

_BLUR = 0.7  # In pixels. It hides the differences between one way of resizing and another.
_CROP_BLUR = 0.9  # A crop's pixels fall between those of its original.
_WINDOW = (5, 5)
# A window differs where its error is above the noise, plus a fraction of its own contrast.
_NOISE, _CONTRAST_TOLERANCE = 2.5, 0.3
# Strong toning is matched less exactly, as each channel clips in its own places.
_TONING_TOLERANCE, _MAX_TONING = 0.12, 50
_TO_RGB = np.array([[1, 1, 1], [1.403, -0.714, 0], [0, -0.344, 1.773]], np.float32)
_KNOTS = np.arange(7, dtype=np.float32)
# A penalty on each curve's bends, so that a curve cannot single out one object and paint it over.
_BENDS = np.kron(np.eye(3), np.diff(np.eye(len(_KNOTS)), 2, axis=0))
_STIFFNESS = (3 * _BENDS.T @ _BENDS + 0.01 * np.eye(3 * len(_KNOTS))).astype(np.float32)
_DETAIL_WINDOW, _DETAIL_NOISE, _DETAIL_TOLERANCE = (7, 7), 0.5, 0.5
_GRAIN = 0.15  # Compression leaves more noise in a picture that is detailed throughout.
_COLOUR_NOISE, _MAX_COLOUR_CAST = 7.0, 20.0
_MIN_CONTRAST = 1.0  # Below it, a window is blank.
_MIN_CORRELATION = 0.7
_SEARCH_SIDE, _CROP_SIDES = 32, (32, 29, 26, 23, 20)
_MIN_INSIDE = 0.96  # A crop lies within its original, but a second shot sees past the first one's edge.
_REFINING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)


def miniature(rgb: Array) -> Array:
    """Shrink height × width × 3 pixels to LENGTH bytes: a square of brightness, a coarser one of colour."""
    interpolation = cv2.INTER_AREA if max(rgb.shape) > SIDE else cv2.INTER_LINEAR
    square = cv2.resize(rgb, (SIDE, SIDE), interpolation=interpolation)
    planes = cv2.cvtColor(square, cv2.COLOR_RGB2YCrCb)
    colour = cv2.resize(planes[..., 1:], (_COLOUR_SIDE, _COLOUR_SIDE), interpolation=cv2.INTER_AREA)
    return np.concatenate([planes[..., 0].ravel(), colour.ravel()])


def is_same_picture(one: Array, other: Array, tolerance: Tolerance) -> bool:
    """Whether two miniatures show one picture, perhaps re-saved, resized, toned, turned or cropped."""
    overlays = _overlays(_planes(one), _planes(other), tolerance.allows_toned_crop)
    return any(_is_within(*pair, tolerance.max_change) for pair in overlays)


def _planes(stored: Array) -> Array:
    """Unpack a miniature to SIDE × SIDE × 3: brightness from 0 to 255, and two colour differences."""
    values = stored.astype(np.float32)
    colour = values[SIDE**2 :].reshape(_COLOUR_SIDE, _COLOUR_SIDE, 2) - 128
    return np.dstack([values[: SIDE**2].reshape(SIDE, SIDE), cv2.resize(colour, (SIDE, SIDE))])


def _overlays(one: Array, other: Array, allows_toned_crop: bool) -> Iterator[tuple[Array, Array]]:
    """Yield the ways to align two images, cheapest first: as they are, turned or mirrored, and cropped."""
    yield _blurred(one), _blurred(other)
    turns = [np.rot90(side, quarters) for side in (other, other[:, ::-1]) for quarters in range(4)]
    turned = max(turns, key=lambda turn: _correlation(one[..., 0], turn[..., 0]))
    if turned is not turns[0]:
        yield _blurred(one), _blurred(turned)
    for whole, part in ((one, other), (other, one)):
        if (overlay := _overlay_of_crop(whole, part)) and (allows_toned_crop or _has_same_tones(*overlay)):
            yield overlay


def _overlay_of_crop(whole: Array, part: Array) -> tuple[Array, Array] | None:
    """Find the region of `whole` that `part` may be cut from. Return it and `part`, equally blurred."""
    correlation, warp = _likeliest_crop(whole[..., 0], part[..., 0])
    if correlation < _MIN_CORRELATION:
        return None
    everywhere = np.ones((SIDE, SIDE), np.uint8)
    try:
        _, warp = cv2.findTransformECC(
            part[..., 0], whole[..., 0], warp, cv2.MOTION_AFFINE, _REFINING, everywhere, 3
        )
    except cv2.error:  # The refinement did not converge.
        return None
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (SIDE, SIDE)
    is_inside = cv2.warpAffine(np.ones(size, np.float32), warp, size, flags=flags) > 0.5
    scales = np.linalg.norm(warp[:, :2], axis=0)
    if is_inside.mean() < _MIN_INSIDE or scales.min() < 0.5:
        return None
    whole = cv2.GaussianBlur(whole, (0, 0), _CROP_BLUR)
    region = cv2.warpAffine(whole, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    part = cv2.GaussianBlur(part, (0, 0), _CROP_BLUR / scales[0], sigmaY=_CROP_BLUR / scales[1])
    # The rim is left out, as only the whole was blurred with what lies beyond it.
    is_compared = cv2.erode(is_inside.astype(np.uint8), np.ones((3, 3)), borderValue=0)
    return np.where(is_compared[..., None], region, part), part


def _likeliest_crop(whole: Array, part: Array) -> tuple[float, Array]:
    """Search coarsely for `part` in `whole`. Return the best correlation and its affine map, 2 × 3."""
    small, found = cv2.resize(whole, (_SEARCH_SIDE, _SEARCH_SIDE), interpolation=cv2.INTER_AREA), []
    for width, height in product(_CROP_SIDES, repeat=2):
        template = cv2.resize(part, (width, height), interpolation=cv2.INTER_AREA)
        _, correlation, _, corner = cv2.minMaxLoc(cv2.matchTemplate(small, template, cv2.TM_CCOEFF_NORMED))
        found.append((correlation, width, height, corner))
    correlation, width, height, (left, top) = max(found)
    warp = np.array([[width, 0, left * SIDE], [0, height, top * SIDE]], np.float32) / _SEARCH_SIDE
    return correlation, warp


def _has_same_tones(one: Array, other: Array) -> bool:
    return bool(np.abs(one - other).mean(axis=(0, 1)).max() <= _NOISE)


def _is_within(one: Array, other: Array, max_change: float) -> bool:
    if max(one[..., 0].std(), other[..., 0].std()) < _MIN_CONTRAST:  # Any tone curve would match two blanks.
        return _has_same_tones(one, other)
    if _correlation(one[..., 0], other[..., 0]) < _MIN_CORRELATION:
        return False
    # An edit may clip tones, so only the original predicts the edit, and either image may be the original.
    return any(_changed_fraction(*pair) <= max_change for pair in ((one, other), (other, one)))


def _changed_fraction(original: Array, edit: Array) -> float:
    """Measure the fraction of the area that differs. Blank areas do not count, so a small drawing does."""
    predicted, actual = _with_tones_of(original, edit[..., 0]), edit[..., 0]
    contrast = np.maximum(_local_contrast(predicted), _local_contrast(actual))
    error = np.sqrt(_local_mean((predicted - actual) ** 2).clip(0))
    toning = _local_mean(np.abs(predicted - original[..., 0])).clip(max=_MAX_TONING)
    noise = _NOISE + _GRAIN * np.median(contrast) + _TONING_TOLERANCE * toning
    is_changed = error > noise + _CONTRAST_TOLERANCE * contrast
    is_changed |= _differs_in_detail(predicted, actual, toning)
    is_changed |= _differs_in_colour(original[..., 1:], edit[..., 1:], toning)
    return float(is_changed.sum() / max(np.count_nonzero(is_changed | (contrast > _MIN_CONTRAST)), 1))


def _with_tones_of(source: Array, brightness: Array) -> Array:
    """Predict `brightness` from the source, by fitting a tone curve to each of its red, green and blue."""
    rgb = source.reshape(-1, 3) @ _TO_RGB
    # Each curve is made of straight pieces between evenly spaced levels.
    levels = np.clip(rgb, 0, 255)[..., None] * np.float32((len(_KNOTS) - 1) / 255)
    basis = np.maximum(0, 1 - np.abs(levels - _KNOTS)).reshape(len(rgb), -1)
    fitted = wanted = (brightness - source[..., 0]).ravel()
    for _ in range(2):  # The second fit gives little weight to the parts that have changed.
        weighted = basis / (1 + ((fitted - wanted) / _NOISE) ** 2)[:, None]
        fitted = basis @ np.linalg.solve(weighted.T @ basis + _STIFFNESS, weighted.T @ wanted)
    return source[..., 0] + fitted.reshape(SIDE, SIDE)


def _differs_in_detail(one: Array, other: Array, toning: Array) -> Mask:
    """Mark where the faint detail along rows or columns is unrelated, as on two different pages of print."""
    differs = np.zeros(one.shape, bool)
    for axis in (0, 1):
        slope, other_slope = np.gradient(one, axis=axis), np.gradient(other, axis=axis)
        error = np.sqrt(cv2.blur((slope - other_slope) ** 2, _DETAIL_WINDOW).clip(0))
        strength = np.sqrt(cv2.blur(slope**2 + other_slope**2, _DETAIL_WINDOW).clip(0))
        noise = _DETAIL_NOISE * (1 + _TONING_TOLERANCE * toning) + _GRAIN * np.median(strength)
        differs |= error > noise + _DETAIL_TOLERANCE * strength
    return differs


def _differs_in_colour(one: Array, other: Array, toning: Array) -> Mask:
    """Mark where hues differ by more than a change of saturation and of white balance explains."""
    duller, stronger = sorted((one, other), key=np.linalg.norm)
    centred = stronger - stronger.mean(axis=(0, 1))
    saturation = np.clip((centred * duller).sum() / max((centred**2).sum(), 1), 0, 1)
    cast = np.clip((duller - saturation * stronger).mean(axis=(0, 1)), -_MAX_COLOUR_CAST, _MAX_COLOUR_CAST)
    error = np.linalg.norm(saturation * stronger + cast - duller, axis=2)
    return error > _COLOUR_NOISE + _CONTRAST_TOLERANCE * (np.linalg.norm(duller, axis=2) + toning)


def _correlation(one: Array, other: Array) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float((one * other).sum() / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-6))


def _blurred(planes: Array) -> Array:
    return cv2.GaussianBlur(planes, (0, 0), _BLUR)


def _local_mean(plane: Array) -> Array:
    return cv2.blur(plane, _WINDOW)


def _local_contrast(plane: Array) -> Array:
    return np.sqrt((_local_mean(plane**2) - _local_mean(plane) ** 2).clip(0))
