"""Optimisers, with PyTorch's formulas. Each is only its settings: a `Trainer` owns the state."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import ragc as rc
from ragc.errors import ArgumentError, DTypeError, public_call
from ragc.ops.tensor import Tensor

Tensors = Sequence[Tensor]


class Optimiser(ABC):
    learning_rate: float
    max_norm: float | None

    @property
    @abstractmethod
    def moments(self) -> tuple[str, ...]:
        """The names of the arrays that it keeps for each parameter. They start as zeros."""

    @property
    @abstractmethod
    def skips_zeros(self) -> bool:
        """Whether a gradient of zero leaves an element and its moments as they are."""

    @abstractmethod
    def updated(self, state: Tensors, gradient: Tensor, rate: Tensor, count: Tensor) -> Tensors:
        """A parameter and its moments after step number `count`, which is a float64 from 1."""

    def _settle(self, *names: str) -> None:
        """Checks these settings and the common ones, and makes them Python floats."""
        with public_call(type(self).__name__):
            for name in ("learning_rate", *names, *["max_norm"] * (self.max_norm is not None)):
                object.__setattr__(self, name, setting(getattr(self, name), name))


@dataclass(frozen=True)
class SGD(Optimiser):
    """Gradient descent. `weight_decay` times a parameter is added to its gradient."""

    learning_rate: float
    momentum: float = 0
    weight_decay: float = 0
    max_norm: float | None = None

    def __post_init__(self) -> None:
        self._settle("momentum", "weight_decay")

    @property
    def moments(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    @property
    def skips_zeros(self) -> bool:
        return not self.momentum and not self.weight_decay

    def updated(self, state: Tensors, gradient: Tensor, rate: Tensor, count: Tensor) -> Tensors:
        parameter, *moments = state
        if self.weight_decay:
            gradient = gradient + self.weight_decay * parameter
        if self.momentum:
            moments = [gradient := self.momentum * moments[0] + gradient]
        return parameter - rate.astype(parameter.dtype) * gradient, *moments


@dataclass(frozen=True)
class Adagrad(Optimiser):
    """Divides each element's step by the root of the sum of its squared gradients so far."""

    learning_rate: float
    eps: float = 1e-10
    max_norm: float | None = None

    def __post_init__(self) -> None:
        self._settle("eps")

    @property
    def moments(self) -> tuple[str, ...]:
        return ("squares",)

    @property
    def skips_zeros(self) -> bool:
        return True

    def updated(self, state: Tensors, gradient: Tensor, rate: Tensor, count: Tensor) -> Tensors:
        parameter, squares = state
        squares = squares + gradient * gradient
        step = gradient / (rc.sqrt(squares) + self.eps)
        return parameter - rate.astype(parameter.dtype) * step, squares


@dataclass(frozen=True)
class AdamW(Optimiser):
    """Adam, with a weight decay that is apart from the gradient."""

    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01
    max_norm: float | None = None

    def __post_init__(self) -> None:
        self._settle("eps", "weight_decay")
        with public_call("AdamW"):
            if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
                raise DTypeError(f"betas must be two numbers, not {self.betas!r}")
            betas = tuple(setting(beta, "each of betas", below=1) for beta in self.betas)
        object.__setattr__(self, "betas", betas)

    @property
    def moments(self) -> tuple[str, ...]:
        return "mean", "squares"

    @property
    def skips_zeros(self) -> bool:
        return False

    def updated(self, state: Tensors, gradient: Tensor, rate: Tensor, count: Tensor) -> Tensors:
        (parameter, mean, squares), (first, second) = state, self.betas
        # Multiplying by this saves a division for each element.
        inverse_root = 1 / rc.sqrt(1 - second**count)
        scalars = 1 - rate * self.weight_decay, rate / (1 - first**count), inverse_root
        decay, size, correction = (scalar.astype(parameter.dtype) for scalar in scalars)
        mean = mean + (1 - first) * (gradient - mean)
        squares = second * squares + (1 - second) * gradient * gradient
        step = mean / (rc.sqrt(squares) * correction + self.eps)
        return parameter * decay - size * step, mean, squares


def setting(value: object, name: str, below: float = math.inf) -> float:
    if not isinstance(value, Real):
        raise DTypeError(f"{name} must be a number, not {type(value).__name__}")
    if not 0 <= (number := float(value)) < below:
        limit = "finite" if below == math.inf else f"under {below}"
        raise ArgumentError(f"{name} must be at least 0 and {limit}, not {value}")
    return number
