"""What a command's MODEL names, and the options that go with it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

import ragc as rc
from ragc.api.modules import check_precision, compile_module, read_module, signature_of
from ragc.cli import scripts
from ragc.cli.kaldi_variant import Variant
from ragc.cli.targets import HOST, best_here
from ragc.errors import ModelError
from ragc.io.kaldi.specifiers import input_location
from ragc.io.kaldi.streams import read_all
from ragc.models import bert, files
from ragc.models.tokenizer import DESCRIPTION, PairTokenizer, Tokenizer
from ragc.runtime.cuda.abi import TARGET as CUDA
from ragc.runtime.module import executable_of, only_for, target_text
from ragc.runtime.processors import runnable
from ragc.runtime.routine import obstacle
from ragc.runtime.signature import Signature

if TYPE_CHECKING:
    from ragc.compiler.schedules import Chooser
    from ragc.compiler.targets import Target

    Targets = str | Sequence[str | Target] | None

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="file.py:graph, hf:NAME, hf,scores:NAME, kaldi:FILE, torch:FILE, a folder or a "
        "module file.",
    ),
]


class Runner(NamedTuple):
    """A model that can run here, before it is compiled."""

    on_gpu: bool
    module: Callable[[], rc.Module]


class Model:
    """A graph or a module file. Its parts are read when they are first asked for."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def graph(self) -> rc.Graph | None:
        """None for a module file."""
        return None

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return None

    @property
    def sources(self) -> list[Path]:
        """The files that it is read from, none of which an output may replace."""
        return [Path(self.name)]

    @property
    def signature(self) -> Signature:
        """Known without compiling."""
        assert self.graph is not None
        return signature_of(self.graph._inputs, self.graph._outputs)

    def module(
        self, target: Targets = None, precision: str | None = None, choose: Chooser | None = None
    ) -> rc.Module:
        """It carries the tokenizer. A module file is as it was compiled."""
        check_precision(precision)
        tokenizer, graph = self.tokenizer, self.graph
        assert graph is not None
        module = compile_module(
            graph._inputs, graph._outputs, graph._parameters, target, choose, precision
        )
        return module.with_attachments(tokenizer.attachments) if tokenizer else module

    def runner(self, targets: Sequence[str] | None, precision: str | None) -> Runner:
        """For the best of `targets` here. If none can run, it says so without reading the model."""
        check_precision(precision)
        target = best_here(targets, precision)
        return Runner(target.is_cuda, partial(self.module, [target], precision))


class _Script(Model):
    def __init__(self, spec: str) -> None:
        super().__init__(spec)
        file, _, self._graph_name = spec.rpartition(":")
        self._path = Path(file)

    @cached_property
    def graph(self) -> rc.Graph:
        return scripts.read_graph(self._path, self._graph_name)

    @property
    def sources(self) -> list[Path]:
        # Running it imports its neighbours.
        _ = self.graph
        imported = (getattr(each, "__file__", None) for each in list(sys.modules.values()))
        return [self._path, *map(Path, filter(None, imported))]

    def module(
        self, target: Targets = None, precision: str | None = None, choose: Chooser | None = None
    ) -> rc.Module:
        # Checks on parameters alone fail only now.
        with scripts.locating():
            return super().module(target, precision, choose)


class _HuggingFace(Model):
    @cached_property
    def _files(self) -> files.ModelFiles:
        return files.open_model(self.name)

    @cached_property
    def graph(self) -> rc.Graph:
        return bert.read_graph(self._files)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        return bert.read_tokenizer(self._files) if self._files.find(DESCRIPTION) else None

    @property
    def sources(self) -> list[Path]:
        # Reading them shows which files they come from.
        _ = self.tokenizer, self.graph
        return self._files.found


class _Classifier(_HuggingFace):
    @cached_property
    def graph(self) -> rc.Graph:
        return bert.read_graph(self._files, scores=True)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        plain = super().tokenizer
        return plain and PairTokenizer.attached(self.name, plain.attachments)


class _Kaldi(Model):
    def __init__(self, name: str, flags: Sequence[str] = ()) -> None:
        super().__init__(name)
        self._location, self._variant = input_location(name), Variant.of_flags(flags)

    @cached_property
    def graph(self) -> rc.Graph:
        from ragc.models import nnet2

        net = nnet2.parse(read_all(self._location), str(self._location))
        return net.graph(**self._variant._asdict())

    @property
    def sources(self) -> list[Path]:
        return self._location.paths

    def module(
        self, target: Targets = None, precision: str | None = None, choose: Chooser | None = None
    ) -> rc.Module:
        return super().module(target, precision, choose).with_attachments(self._variant.attachments)


class _Export(Model):
    @cached_property
    def graph(self) -> rc.Graph:
        from ragc.torch import from_export

        return from_export(self.name)


class _ModuleFile(Model):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            self._module = read_module(path)
        except ModelError as error:
            if not path.lower().endswith((".mdl", ".raw")):
                raise
            raise ModelError(f"{error.cause}; for a model of Kaldi's, write kaldi:{path}") from None

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        kind = PairTokenizer if self.signature.inputs.keys() == {"ids", "segments"} else Tokenizer
        return kind.attached(self.name, self._module.attachments)

    @property
    def signature(self) -> Signature:
        return self._module.signature

    def module(
        self, target: Targets = None, precision: str | None = None, choose: Chooser | None = None
    ) -> rc.Module:
        check_precision(precision)
        if precision:
            raise ModelError(f"{self.name} is compiled already, so its precision is fixed")
        for wanted in [target] if isinstance(target, str) else target or ():
            self._serving(str(wanted))
        return self._module

    def runner(self, targets: Sequence[str] | None, precision: str | None) -> Runner:
        module = self.module(None, precision)
        if targets or not (module.architectures or module.target in runnable()):
            module = only_for(module, set().union(*map(self._serving, targets or [HOST])))
        if cause := obstacle(executable_of(module)):
            raise ModelError(f"{self.name} cannot run: {cause}")
        return Runner(module.target == CUDA, lambda: module)

    def _serving(self, wanted: str) -> set[str]:
        """Those of its targets that the name stands for."""
        module = self._module
        names = (
            runnable() if wanted == HOST else [CUDA if wanted in module.architectures else wanted]
        )
        if serving := set(names).intersection(module.targets):
            return serving
        lacking = f"this processor ({runnable()[0]})" if wanted == HOST else wanted
        held = ", ".join(target_text(module, target) for target in module.targets)
        raise ModelError(f"{self.name} has no code for {lacking}, only {held}")


_PREFIXES: dict[str, Callable[[str], Model]] = {
    "hf": _HuggingFace,
    "hf,scores": _Classifier,
    "kaldi": _Kaldi,
    "torch": _Export,
}


def open_model(spec: str, default_prefix: str | None = None) -> Model:
    """A spec that has none of the forms is an error, or else is read with `default_prefix`."""
    if os.path.isdir(spec):
        return _HuggingFace(spec)
    prefix, colon, rest = spec.partition(":")
    if colon and prefix.lower().startswith("kaldi,"):
        return _Kaldi(os.path.expanduser(rest), prefix.split(",")[1:])
    if colon and prefix.lower() in _PREFIXES:
        return _PREFIXES[prefix.lower()](os.path.expanduser(rest))
    if re.search(r"\.py:[^:/]+$", spec, re.IGNORECASE):
        return _Script(spec)
    if re.search(r"\.py:?$", spec, re.IGNORECASE):
        raise ModelError(f"name the graph in the file, as in {spec.removesuffix(':')}:graph")
    if spec.lower().endswith(".pt2"):
        return _Export(spec)
    if os.path.isfile(spec) or spec.endswith(".ragc"):
        return _ModuleFile(spec)
    if colon and prefix.replace(",", "").isalnum() and not os.path.exists(spec):
        known = ", ".join(f"{each}:NAME" for each in _PREFIXES)
        raise ModelError(f"unknown prefix {prefix}: use {known}, file.py:graph or a module file")
    if default_prefix:
        return _PREFIXES[default_prefix](spec)
    raise ModelError(f"{spec!r} is no file or folder; for a name on the hub, write hf:{spec}")
