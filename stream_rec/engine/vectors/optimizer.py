"""Gradient descent for the two small networks."""

import numpy as np


class Adam:
    """Kingma and Ba (2015), with decoupled weight decay. Updates the given arrays in place."""

    def __init__(self, parameters: list[np.ndarray]) -> None:
        self._parameters = parameters
        self._means = [np.zeros_like(parameter) for parameter in parameters]
        self._squares = [np.zeros_like(parameter) for parameter in parameters]
        self._steps = 0

    def step(self, slopes: list[np.ndarray], rate: float, decay: float = 0.0) -> None:
        self._steps += 1
        size = rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for parameter, mean, square, slope in zip(
            self._parameters, self._means, self._squares, slopes, strict=True
        ):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            parameter *= 1 - rate * decay
            parameter -= size * mean / (np.sqrt(square) + 1e-8)
