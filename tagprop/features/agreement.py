"""Keeping a store's vectors comparable: an encoder must reproduce the store's vector of a trial picture.

Comparing runtimes' names would not do: two precisions can agree well, and one runtime can err on some CPU.
"""

from base64 import b64decode, b64encode
from functools import cache

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.encoders.protocol import Encoder, Network
from tagprop.model.blending.names import unit
from tagprop.sources.decoding.images import decode
from tagprop.store.manifest import EncoderModel, Provenance

MIN_AGREEMENT = 0.95  # A cosine. The benchmark `agreement` gives those of other precisions.
_MIN_REPEATABILITY = 0.9999
_TRIAL_SIDE = 256


def trial_of(encoder: Encoder, source: EncoderModel) -> str:
    """Embed the trial picture, and encode the vector as text. Refuse a model that does not repeat itself."""
    network = encoder.load(source.model, source.revision)
    first, second = trial_vector(network), trial_vector(network)
    if not first @ second > _MIN_REPEATABILITY:
        raise InputError(
            f"The model {source.model} gives one image different vectors each time, as those do that mask "
            "patches at random, or it gives no numbers at all. Choose another."
        )
    return b64encode(first.astype("<f2").tobytes()).decode()


def agreeing_network(encoder: Encoder, source: EncoderModel, provenance: Provenance | None) -> Network:
    """Load a model, and check it against the store's trial vector, if the store has one yet."""
    network = encoder.load(source.model, source.revision)
    if not (provenance and provenance.trial):
        return network
    if not (cosine := _agreement(network, provenance.trial)) >= MIN_AGREEMENT:
        raise InputError(
            f"Here {source.model} ({network.runtime}) does not give this store's vectors "
            f"({'; '.join(provenance.runtimes) or 'from another worker'}): they agree to a cosine of "
            f"{cosine:.2f}, and cannot be mixed. Use the same versions as there, or a new store."
        )
    return network


@cache
def _agreement(network: Network, trial: str) -> float:
    return float(trial_vector(network) @ np.frombuffer(b64decode(trial), "<f2"))


def trial_vector(network: Network) -> Array:
    return unit(next(iter(network.embed([_trial_picture(network.side)]).values()))[0])


def _trial_picture(side: int) -> Array:
    """Draw a sun over waves. Stores keep its vector, so the picture must never change."""
    down, across = np.mgrid[0 : 1 : _TRIAL_SIDE * 1j, 0 : 1 : _TRIAL_SIDE * 1j][..., None]
    sky = [70, 120, 210] + down * [300, 120, -150]
    sea = [20, 70, 120] + 25 * np.sin(9 / (down + 0.01) ** 3 + 3 * np.sin(31 * across + 50 * down))
    is_sun = np.hypot(down - 0.35, across - 0.6) < 0.12
    grain = np.random.RandomState(0).randint(-6, 7, sky.shape)  # NumPy never changes RandomState's stream.
    rgb = np.clip(np.where(down > 0.55, sea, np.where(is_sun, [250, 230, 150], sky)) + grain, 0, 255)
    return decode(b"P6 %d %d 255 " % rgb.shape[:2] + rgb.astype(np.uint8).tobytes(), side)
