"""Neighbour weights π: a softmax of energies that are linear in the parameters θ.

| weighting | energy of neighbour k        | θ                                  |
| rank      | θ_k                          | ln γ                               |
| combined  | −θ · mean of its distances   | one weight                         |
| metric    | −θᵀd                         | a weight for each base distance    |
"""

import numpy as np

from tagprop.compiled import Array, jit, summing_jit
from tagprop.model.blocks import Block

# Distances are normalised to a mean of 1, where near neighbours differ by about a tenth.
_INITIAL_SHARPNESS = 15.0


def initial_theta(weighting: str, n_neighbours: int, n_metrics: int) -> Array:
    """Give the θ that training starts from."""
    if weighting == "rank":
        return -np.log(np.arange(1.0, n_neighbours + 1))
    size = n_metrics if weighting == "metric" else 1
    return np.full(size, _INITIAL_SHARPNESS / size)


def neighbour_weights(block: Block, weighting: str, theta: Array) -> Array:
    """Compute π, images × K. A row sums to 1, or is 0 where an image has no neighbour."""
    if weighting == "rank":
        energies = np.tile(theta[: block.valid.shape[1]], (len(block.valid), 1))
    else:
        n_metrics = block.distances.shape[1]
        metric_weights = theta if weighting == "metric" else np.full(n_metrics, theta[0] / n_metrics)
        energies = _energies(block.distances, metric_weights)
    np.copyto(energies, -np.inf, where=~block.valid)
    energies -= energies.max(axis=1, keepdims=True, initial=-1e300)
    weights = np.exp(energies, out=energies)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1.0)
    return weights


def parameter_gradient(block: Block, weighting: str, weights: Array, grad_weights: Array) -> Array:
    """Carry a gradient with respect to π, images × K, back to θ."""
    grad_energies = weights * (grad_weights - np.einsum("ik,ik->i", weights, grad_weights)[:, None])
    if weighting == "rank":
        return grad_energies.sum(axis=0)
    grad_metrics = _metric_gradient(block.distances, grad_energies)
    return grad_metrics if weighting == "metric" else grad_metrics.mean(keepdims=True)


@jit
def _energies(distances: Array, theta: Array) -> Array:
    n_images, n_metrics, n_neighbours = distances.shape
    energies = np.zeros((n_images, n_neighbours))
    for image in range(n_images):
        for metric in range(n_metrics):
            weight, row, target = theta[metric], distances[image, metric], energies[image]
            for rank in range(n_neighbours):
                target[rank] -= weight * row[rank]
    return energies


@summing_jit
def _metric_gradient(distances: Array, grad_energies: Array) -> Array:
    n_images, n_metrics, n_neighbours = distances.shape
    gradient = np.zeros(n_metrics)
    for image in range(n_images):
        for metric in range(n_metrics):
            total = 0.0
            for rank in range(n_neighbours):
                total += grad_energies[image, rank] * distances[image, metric, rank]
            gradient[metric] -= total
    return gradient
