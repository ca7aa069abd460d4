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
    """One transformer layer. Its attention and its MLP take normalised tokens, after any `gains`."""

    queries: Linear
    keys: Linear
    values: Linear
    attention_out: Linear
    mlp_in: Linear
    mlp_out: Linear
    gains: tuple[Linear | None, Linear | None]  # Before the attention, and before the MLP.


@cache
def random_rotation(width: int) -> Array:
    """Build a rotation that keeps a vector's mean and variance, and so commutes with layer normalisation."""
    normals = np.random.RandomState(0).standard_normal((width - 1, width - 1))  # This stream never changes.
    q, r = np.linalg.qr(normals)
    basis = linalg.helmert(width, full=True)
    return (basis.T @ linalg.block_diag(1, q * np.sign(np.diag(r))) @ basis).astype(np.float32)


class Tower:
    """The image side or the text side of a checkpoint, which is an open safetensors file."""

    def __init__(self, checkpoint: Any, prefix: str, n_heads: int) -> None:
        self._checkpoint, self._prefix, self.n_heads = checkpoint, prefix, n_heads
        self.positions = self["embeddings.position_embedding.weight"]
        self.width = self.positions.shape[1]
        self.head_width = self.width // n_heads
        self.rotation = random_rotation(self.width)
        self._head_rotation = np.kron(np.eye(n_heads, dtype=np.float32), random_rotation(self.head_width))
        names = checkpoint.keys()
        self.n_layers = sum(name.startswith(prefix) and name.endswith("layer_norm1.bias") for name in names)

    def __getitem__(self, name: str) -> Array:
        return self._checkpoint.get_tensor(f"{self._prefix}.{name}").astype(np.float32)

    def linear(self, name: str) -> Linear:
        return Linear(self[f"{name}.weight"].T, self[f"{name}.bias"])

    def normalisation(self, name: str) -> Linear:
        """Express a layer normalisation's gains and shifts as a linear layer on rotated tokens."""
        return Linear(self.rotation.T * self[f"{name}.weight"], self[f"{name}.bias"])

    def layer(self, number: int) -> Layer:
        """Read one layer, with the rotation and the normalisations' gains folded into its weights."""
        name = f"encoder.layers.{number}"
        first, second = (self.normalisation(f"{name}.layer_norm{norm}") for norm in (1, 2))
        gains: tuple[Linear | None, Linear | None] = None, None
        # The first layer finds fine texture in faint channels, so its gains must come before the rounding.
        if number == 0:
            gains = first.then(self.rotation), second.then(self.rotation)
            first = second = Linear(self.rotation.T, np.zeros(self.width, np.float32))
        queries, keys, values = (
            chained(first, self.linear(f"{name}.self_attn.{letter}_proj")) for letter in "qkv"
        )
        attention_out = self.linear(f"{name}.self_attn.out_proj").then(self.rotation)
        return Layer(
            Linear(*(part / self.head_width**0.5 for part in queries)),
            keys,
            values.then(self._head_rotation),
            Linear(self._head_rotation.T @ attention_out.weights, attention_out.bias),
            chained(second, self.linear(f"{name}.mlp.fc1")),
            self.linear(f"{name}.mlp.fc2").then(self.rotation),
            gains,
        )


def chained(first: Linear, second: Linear) -> Linear:
    """Compose two linear layers into one."""
    return Linear(first.weights @ second.weights, first.bias @ second.weights + second.bias)
