"""SigLIP's weights, rearranged so that they compute the same and lose little in 8 bits.

A few of a transformer's channels are far larger than the rest, and would take up all the steps of a byte. A
random rotation spreads them over every channel. It is multiplied into the weights, so it costs no time, and
it needs no images to calibrate on.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from tagprop.compiled import Array
from tagprop.features.encoders.fast.graph import Linear


class Layer(NamedTuple):
    """`queries`, `keys`, `values` and `widening` take tokens of mean 0 and spread 1, after any `gains`."""

    queries: Linear
    keys: Linear
    values: Linear
    attended: Linear
    widening: Linear
    narrowing: Linear
    gains: tuple[Linear | None, Linear | None]  # Before the attention, and before the widening.


@cache
def rotation(width: int) -> Array:
    """It keeps a vector's mean and its spread, and so does not disturb a layer normalisation."""
    normals = np.random.RandomState(0).standard_normal((width - 1, width - 1))  # Whose stream is frozen.
    turn, triangle = np.linalg.qr(normals)
    basis = linalg.helmert(width, full=True)
    return (basis.T @ linalg.block_diag(1, turn * np.sign(np.diag(triangle))) @ basis).astype(np.float32)


class Tower:
    """The image side or the text side of a checkpoint, which is an open safetensors file."""

    def __init__(self, checkpoint: Any, prefix: str, n_heads: int) -> None:
        self._checkpoint, self._prefix, self.n_heads = checkpoint, prefix, n_heads
        self.positions = self["embeddings.position_embedding.weight"]
        self.width = self.positions.shape[1]
        self.head_width = self.width // n_heads
        self.turn = rotation(self.width)
        self._turn_of_heads = np.kron(np.eye(n_heads, dtype=np.float32), rotation(self.head_width))
        names = checkpoint.keys()
        self.n_layers = sum(name.startswith(prefix) and name.endswith("layer_norm1.bias") for name in names)

    def __getitem__(self, name: str) -> Array:
        return self._checkpoint.get_tensor(f"{self._prefix}.{name}").astype(np.float32)

    def linear(self, name: str) -> Linear:
        return Linear(self[f"{name}.weight"].T, self[f"{name}.bias"])

    def normalisation(self, name: str) -> Linear:
        """From turned tokens of mean 0 and spread 1 to what the named normalisation gives."""
        return Linear(self.turn.T * self[f"{name}.weight"], self[f"{name}.bias"])

    def layer(self, number: int) -> Layer:
        name = f"encoder.layers.{number}"
        first, second = (self.normalisation(f"{name}.layer_norm{norm}") for norm in (1, 2))
        gains: tuple[Linear | None, Linear | None] = None, None
        # The first layer finds fine texture in faint channels, so its gains must come before the rounding.
        if number == 0:
            gains = first.then(self.turn), second.then(self.turn)
            first = second = Linear(self.turn.T, np.zeros(self.width, np.float32))
        queries, keys, values = (
            chained(first, self.linear(f"{name}.self_attn.{letter}_proj")) for letter in "qkv"
        )
        attended = self.linear(f"{name}.self_attn.out_proj").then(self.turn)
        return Layer(
            Linear(*(part / self.head_width**0.5 for part in queries)),
            keys,
            values.then(self._turn_of_heads),
            Linear(self._turn_of_heads.T @ attended.weights, attended.bias),
            chained(second, self.linear(f"{name}.mlp.fc1")),
            self.linear(f"{name}.mlp.fc2").then(self.turn),
            gains,
        )


def chained(first: Linear, second: Linear) -> Linear:
    return Linear(first.weights @ second.weights, first.bias @ second.weights + second.bias)
