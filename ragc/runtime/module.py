"""A compiled graph, called with arrays by name."""

from __future__ import annotations

import io
import os
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from ragc.atomic import write_atomically
from ragc.data.arguments import check_choice, check_names, path_of
from ragc.data.flat import Flat, moved, passed
from ragc.data.storage import RaggedStorage
from ragc.errors import CallError, DTypeError, RagcError, caller_site, public_call
from ragc.runtime.abi import Context
from ragc.runtime.binding import conformed, converted, passed_array
from ragc.runtime.container import aligned, mapped
from ragc.runtime.contents import Contents
from ragc.runtime.cuda.abi import TARGET as CUDA
from ragc.runtime.cuda.plan import plan_for
from ragc.runtime.executable import Executable, bound
from ragc.runtime.loading import contents_of
from ragc.runtime.memory import this_thread
from ragc.runtime.plan import picker
from ragc.runtime.references import Reference
from ragc.runtime.saving import save
from ragc.runtime.signature import Signature
from ragc.runtime.tables import is_table, with_outputs
from ragc.runtime.threads import thread_count


class Module:
    """Native code for one graph, which serves every batch size and all lengths."""

    # The file that it was loaded from.
    _reference: Reference | None = None

    def __init__(
        self,
        signature: Signature,
        executable: Executable,
        ragged_class: type[RaggedStorage],
        contents: Contents | None = None,
    ) -> None:
        self.signature = signature
        self._executable = executable
        self._contents = contents or Contents.of(signature, executable)
        self._on_gpu = executable.residence is not None
        self._plan = plan = plan_for(signature, executable, ragged_class)
        self._ragged_class = ragged_class
        self._forms = [(name, spec.form) for name, spec in signature.inputs.items()]
        self._outputs = list(enumerate(signature.outputs))
        self._found, self._wanted = picker(list(plan.bound)), picker(list(plan.bound.values()))

    def __call__(self, /, *unnamed: object, **inputs: Any) -> dict[str, Any]:
        """Inputs by name give outputs by name. A table gives that table with the outputs too."""
        try:
            if unnamed:
                return self._on_table(unnamed, inputs)  # type: ignore[no-any-return]
            results = self._run_as_given(inputs) or run_flat(self, self._converted(inputs))
        except RagcError as error:
            error.site = error.site or caller_site("module")
            raise
        outputs = {}
        for index, name in self._outputs:
            outputs[name] = results[index]
        return outputs

    def __repr__(self) -> str:
        cards = f" for {', '.join(self.architectures)}" if self.architectures else ""
        return f"Module{self.signature}{cards}"

    def __copy__(self, memo: object = None) -> Module:
        """It never changes, so it is its own copy."""
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names the file that still has this module, and without one holds it whole."""
        if self._reference and self._reference.holds():
            return _reopened, (self._ragged_class, *self._reference.pickled())
        return _unpickled, (file_bytes(self), self._ragged_class)

    @property
    def targets(self) -> tuple[str, ...]:
        """The instruction sets that it has code for."""
        return tuple(routine.binary.target for routine in self._contents.routines)

    @property
    def architectures(self) -> tuple[str, ...]:
        """Those of its code for a GPU, which runs on later cards too."""
        placements = (routine.interface.placement for routine in self._contents.routines)
        return tuple(name for each in placements if each for name in each.architectures)

    @property
    def target(self) -> str:
        """The one whose code a call runs."""
        return self._executable.binary.target

    @property
    def parameter_shapes(self) -> dict[str, tuple[int | None, ...]]:
        """What `with_weights` can replace."""
        return {
            name: tuple(None if over else size for size, over in parameter.extents)
            for name, parameter in self._contents.weights.parameters.items()
        }

    @property
    def attachments(self) -> Mapping[str, bytes]:
        """Named bytes that are saved with the module, and mean nothing to it."""
        return MappingProxyType(self._contents.attachments)

    @property
    def description(self) -> dict[str, Any]:
        """The graph, the kernels and their schedules, as plain data."""
        return self._contents.describe()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file for `rc.load`, whole or not at all."""
        with public_call("save"), write_atomically(path_of(path)) as stream:
            save(self._contents, stream)

    def with_weights(self, params: Any) -> Module:
        """A module with the same code, and these parameters in place of those of their names.

        `params` is a dict by name, or a tree as `rc.export` takes. It may leave some out.
        """
        with public_call("with_weights"):
            return self._with(weights=self._contents.weights.replaced(params))

    def with_attachments(self, attachments: Mapping[str, bytes]) -> Module:
        """A module with these attachments too. Each takes the place of any that has its name."""
        with public_call("with_attachments"):
            if not isinstance(attachments, Mapping) or not all(
                isinstance(name, str) and isinstance(data, bytes)
                for name, data in attachments.items()
            ):
                raise DTypeError("attachments must be a dict from names to bytes")
            return self._with(attachments={**self.attachments, **attachments})

    def _with(self, **changes: Any) -> Module:
        return module_of(self._contents._replace(**changes), self._ragged_class)

    def _on_table(self, unnamed: Sequence[object], inputs: dict[str, Any]) -> Any:
        if inputs or len(unnamed) > 1 or not is_table(unnamed[0]):
            raise CallError(
                "inputs are passed by name, or as the columns of one Arrow table or dict: "
                + ", ".join(self.signature.inputs)
            )
        # Ray gives one worker tasks with different numbers of processors.
        this_thread.workspace.context[Context.THREADS] = thread_count()
        return with_outputs(unnamed[0], self.signature, partial(run_flat, self))

    def _run_as_given(self, inputs: dict[str, Any]) -> list[Any] | None:
        """None unless the inputs are arrays of the declared forms, whose sizes plainly agree."""
        if len(inputs) != len(self._forms):
            return None
        words: list[int] = []
        parts: list[Any] = []
        for name, declared in self._forms:
            value = inputs.get(name)
            if type(value) is self._ragged_class:
                form, own_words, own_parts = value._passed or passed_array(value)
            elif type(value) is np.ndarray and value.dtype == declared[0]:
                form, own_words, own_parts = passed_array(value)
            elif type(value) is self._ragged_class._dense_on_device:
                form, own_words, own_parts = value._passed
            else:
                return None
            if form != declared and not (self._on_gpu and form[:2] == declared):
                return None
            words += own_words
            parts += own_parts
        plan = self._plan
        # Lengths at one address are equal if the axes that they vary with are.
        if plan.bound and self._found(words) != self._wanted(words + plan.fixed_sizes):
            return None
        return plan.run(words, parts)

    def _converted(self, inputs: dict[str, Any]) -> list[Flat]:
        declared = self.signature.inputs
        if inputs.keys() != declared.keys():
            check_names(inputs, declared, "input")
        return [
            converted(name, inputs[name], spec.dtype, len(spec.axes), in_place=self._on_gpu)
            for name, spec in declared.items()
        ]


class _Undecided(Module):
    """It has code for a GPU and for CPUs. Choosing starts CUDA, so it waits until it must."""

    def __init__(self, contents: Contents, ragged_class: type[RaggedStorage]) -> None:
        self.signature, self._contents = contents.signature, contents
        self._ragged_class = ragged_class

    def __getattr__(self, name: str) -> Any:
        if name in ("_executable", "_on_gpu", "_plan", "_forms", "_outputs", "_found", "_wanted"):
            contents = self._contents
            super().__init__(self.signature, contents.executable(), self._ragged_class, contents)
        return object.__getattribute__(self, name)


def module_of(contents: Contents, ragged_class: type[RaggedStorage]) -> Module:
    if len(contents.routines) > 1 and any(each.interface.placement for each in contents.routines):
        return _Undecided(contents, ragged_class)
    return Module(contents.signature, contents.executable(), ragged_class, contents)


def module_at(path: Path, ragged_class: type[RaggedStorage]) -> Module:
    return _module_in(mapped(path), path, ragged_class)


def _module_in(data: memoryview, path: Path, ragged_class: type[RaggedStorage]) -> Module:
    module = module_of(contents_of(data, path), ragged_class)
    module._reference = Reference.to(path, data)
    return module


def file_bytes(module: Module) -> bytes:
    """What `save` writes."""
    stream = io.BytesIO()
    save(module._contents, stream)
    return stream.getvalue()


# Pickles refer to this function and the next by their names.
def _unpickled(file: bytes, ragged_class: type[RaggedStorage]) -> Module:
    return module_of(contents_of(aligned(file), "the pickled module"), ragged_class)


def _reopened(ragged_class: type[RaggedStorage], *pickled: Any) -> Module:
    reference = Reference.unpickled(*pickled)
    # A file that has changed is refused whether or not this process has it open.
    reference.mapped()
    return _opened(reference, ragged_class)  # type: ignore[arg-type]


# A worker may unpickle a module for every task, and opening one reads the whole file.
@lru_cache(maxsize=8)
def _opened(reference: Reference, ragged_class: type[RaggedStorage]) -> Module:
    return _module_in(reference.mapped(), Path(reference.path), ragged_class)


def run_flat(module: Module, inputs: Sequence[Flat]) -> list[Any]:
    """The outputs in order, from inputs in order that have the right dtypes and ranks."""
    words: list[int] = []
    parts: list[Any] = []
    if not module._on_gpu:
        inputs = [moved(flat, None) for flat in inputs]
    for _, own_words, own_parts in map(passed, conformed(module.signature, inputs)):
        words += own_words
        parts += own_parts
    return module._plan.run(words, parts)


def only_for(module: Module, targets: Container[str]) -> Module:
    """The module without the code of its other targets."""
    routines = module._contents.routines
    return module._with(routines=tuple(each for each in routines if each.binary.target in targets))


def target_text(module: Module, target: str) -> str:
    """The name of one of its targets, with the architectures if it is a GPU."""
    return f"{target} for {' and '.join(module.architectures)}" if target == CUDA else target


def executable_of(module: Module, target: str | None = None) -> Executable:
    """The code and the constants for one of its targets, by default for the one that it runs."""
    check_choice(target, "target", (None, *module.targets))
    if target is None or target == module.target:
        return module._executable
    routine = module._contents.routines[module.targets.index(target)]
    return bound(routine, module._contents.weights.values)
