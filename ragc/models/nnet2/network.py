"""A network's weights, the code that has been built for it, and its public functions."""

from __future__ import annotations

import math
import os
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ragc as rc
from ragc.atomic import write_atomically
from ragc.data.arguments import path_of
from ragc.errors import ArgumentError, ModelError, public_call
from ragc.models.nnet2 import arguments, formulas
from ragc.models.nnet2.chunks import chunks_of
from ragc.models.nnet2.components import Component, Fields, layers_of
from ragc.models.nnet2.functions import Examples, Functions
from ragc.models.nnet2.stored import Model, written


class _Variant(NamedTuple):
    """What a graph has fixed. Padding by "rows" makes the widths inputs."""

    padding: Literal["all", "none", "rows"]
    divide_by_priors: bool
    apply_log: bool
    has_dropout: bool


def _padding(pad_input: object) -> Literal["all", "none"]:
    return "all" if arguments.flag(pad_input, "pad_input") else "none"


class Network:
    """Features are `(utterances, None, input_dim)`, or a list of matrices.

    Dropout components draw from `seed`, which each call advances. Set it to None to turn them off.
    """

    def __init__(self, model: Model, target: str | None = None) -> None:
        layers = layers_of(model.components)
        self._model, self._target, self._functions = model, target, Functions(layers)
        self.input_dim, self.output_dim = layers[0].input_dim, layers[-1].output_dim
        self.left_context, self.right_context = self._functions.context
        self.priors = model.priors if model.priors is not None and len(model.priors) else None
        self.seed: int | None = 0
        self._is_random = any(layer.is_random for layer in layers)

        self._places = {
            f"{name}.{parameter}": (number, field)
            for number, (name, layer) in enumerate(self._functions.layers.items())
            for parameter, field in layer.parameters.items()
        }
        self._fixed = {
            name: model.components[number].fields[field]
            for name, (number, field) in self._places.items()
        }
        self._trained = {name: self._fixed.pop(name) for name in self._functions.learning_rates}
        # Each with the number of steps that its weights have had.
        self._modules: dict[_Variant, tuple[rc.Module, int]] = {}
        self._steps = 0
        self._gradient = rc.jit(self._functions.gradient, "pad_input", target=target)
        self._step = rc.jit(self._functions.step, "pad_input", donate="trained", target=target)

    @property
    def parameters(self) -> dict[str, NDArray[Any]]:
        """A copy of those that are trained: `cN.linear` and `cN.bias` of component N."""
        return {name: np.array(value) for name, value in self._trained.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has weights of its own, since a step changes them in place."""
        return Network, (self._current_model(), self._target), {"seed": self.seed}

    def __repr__(self) -> str:
        return (
            f"<nnet2 network of {len(self._model.components)} components, {self.input_dim} inputs, "
            f"{self.output_dim} outputs, context {self.left_context} and {self.right_context}>"
        )

    def compute(
        self,
        feats: Any,
        pad_input: bool = True,
        *,
        divide_by_priors: bool = False,
        apply_log: bool = False,
    ) -> rc.RaggedNDArray:
        """The outputs for each frame. Unpadded, an utterance loses its left and right context."""
        with public_call("compute"):
            feats = arguments.utterances(feats, self.input_dim)
            variant = self._variant(_padding(pad_input), divide_by_priors, apply_log)
            return self._run(variant, feats=feats)

    def compute_chunked(
        self,
        feats: Any,
        chunk_size: int,
        *,
        divide_by_priors: bool = False,
        apply_log: bool = False,
    ) -> rc.RaggedNDArray:
        """As `compute` with padding, for `chunk_size` frames at a time and into host memory."""
        with public_call("compute_chunked"):
            if not isinstance(chunk_size, int | np.integer) or chunk_size < 1:
                raise ArgumentError(f"chunk_size must be a positive integer, not {chunk_size!r}")
            feats = rc.to_device(arguments.utterances(feats, self.input_dim), "cpu")
            variant = self._variant("rows", divide_by_priors, apply_log)
            outputs = np.empty((len(feats.values), self.output_dim), "float32")
            for chunk in chunks_of(feats, int(chunk_size), *self._functions.context):
                part = self._run(variant, feats=chunk.feats, before=chunk.before, after=chunk.after)
                outputs[chunk.frames] = part.values
            return rc.RaggedNDArray.from_lengths(outputs, feats.lengths)

    def gradient(
        self, feats: Any, labels: Any, pad_input: bool = True, weights: Any = None
    ) -> tuple[float, dict[str, Any]]:
        """The sum of weight x log p(label), and its gradient for each of `parameters`.

        `labels` has a pdf number for each output frame, or several, or pairs (pdf, weight).
        `weights` has one for each utterance, frame or label.
        """
        with public_call("gradient"):
            examples = self._examples(feats, labels, pad_input, weights)
            objective, gradients = self._gradient(
                self._trained, self._fixed, examples, bool(pad_input)
            )
            return float(objective), gradients

    def sgd_step(
        self, feats: Any, labels: Any, pad_input: bool = True, weights: Any = None
    ) -> float:
        """Adds that gradient, times each layer's learning rate. Gives the objective before."""
        with public_call("sgd_step"):
            examples = self._examples(feats, labels, pad_input, weights)
            self._steps += 1
            objective, self._trained = self._step(
                self._trained, self._fixed, examples, bool(pad_input)
            )
            if not math.isfinite(objective):
                raise ArgumentError(f"the objective is {float(objective)}, so no step was taken")
            return float(objective)

    def graph(
        self, pad_input: bool = True, *, divide_by_priors: bool = False, apply_log: bool = False
    ) -> rc.Graph:
        """`compute` from the input `feats` to `output`, with the weights and the seed as now."""
        with public_call("graph"):
            variant = self._variant(_padding(pad_input), divide_by_priors, apply_log)
            return self._graph(variant, self.seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model for Kaldi, whole or not at all, in the form that it was read in."""
        with public_call("save"), write_atomically(path_of(path)) as stream:
            stream.writelines(written(self._current_model()))

    def _current_model(self) -> Model:
        components = [Component(kind, Fields(fields)) for kind, fields in self._model.components]
        for name, value in self.parameters.items():
            number, field = self._places[name]
            components[number].fields[field] = value
        return self._model._replace(components=components)

    def _variant(self, padding: Any, divide_by_priors: bool, apply_log: bool) -> _Variant:
        if divides := arguments.flag(divide_by_priors, "divide_by_priors"):
            if self.priors is None:
                raise ModelError("the model has no priors to divide by")
            # Kaldi keeps the old priors when it replaces the last layers.
            if (count := len(self.priors)) != self.output_dim:
                raise ModelError(f"the model has {count} priors for {self.output_dim} outputs")
            if not np.min(self.priors) > 0:
                raise ModelError("the model's priors are not all positive")
        has_dropout = self._is_random and self.seed is not None
        return _Variant(padding, divides, arguments.flag(apply_log, "apply_log"), has_dropout)

    def _graph(self, variant: _Variant, seed: Any) -> rc.Graph:
        batch = rc.Dim("utterances")
        feats = rc.input("feats", [batch, rc.Dim("frames", per=batch), self.input_dim])
        padding: Any = self._functions.context if variant.padding == "all" else (0, 0)
        if variant.padding == "rows":
            padding = rc.input("before", [batch], "int64"), rc.input("after", [batch], "int64")
        named = {n: rc.parameter(n, value) for n, value in (self._fixed | self._trained).items()}
        outputs = self._functions.outputs(named, feats, padding, seed)
        priors = rc.parameter("priors", self.priors) if variant.divide_by_priors else None
        return rc.Graph({"output": formulas.scores(outputs, priors, variant.apply_log)})

    def _run(self, variant: _Variant, **inputs: Any) -> rc.RaggedNDArray:
        if variant not in self._modules:
            graph = self._graph(
                variant, rc.input("seed", [], "int64") if variant.has_dropout else None
            )
            self._modules[variant] = rc.compile(graph, self._target), self._steps
        module, steps = self._modules[variant]
        if steps != self._steps:
            module = module.with_weights(self._trained)
            self._modules[variant] = module, self._steps
        if variant.has_dropout:
            inputs["seed"] = self._next_seed()
        return module(**inputs)["output"]

    def _examples(self, feats: Any, labels: Any, pad_input: bool, weights: Any) -> Examples:
        feats = arguments.utterances(feats, self.input_dim)
        lost = 0 if _padding(pad_input) == "all" else self.left_context + self.right_context
        frames = np.maximum(feats.lengths - lost, 0)
        labels, weights = arguments.targets(labels, weights, frames, self.output_dim)
        return Examples(feats, labels, weights, self._next_seed())

    def _next_seed(self) -> int | None:
        if not self._is_random or self.seed is None:
            return None
        self.seed += 1
        return self.seed - 1
