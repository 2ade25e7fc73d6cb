"""The processors that ragc compiles for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ragc.device.driver import local_architecture
from ragc.errors import ArgumentError
from ragc.kernels.processor import DOT_INSTRUCTIONS, Processor
from ragc.runtime.cuda.abi import TARGET as CUDA
from ragc.runtime.processors import BEST_FIRST, runnable

_KIB = 1024
_X86 = "x86_64-linux-gnu"
_COMMON_CARDS = ("sm_80", "sm_90")
_DOTS: dict[str | None, tuple[str, ...]] = {
    "bf16": ("dot_bfloats",),
    "int8": ("dot_mixed_bytes", "dot_signed_bytes"),
}
_ARCHITECTURE = re.compile(r"sm_[1-9][0-9]{1,2}")


class Target(NamedTuple):
    # One of the runtime's instruction sets.
    name: str
    triple: str
    cpu: str
    processor: Processor
    # A rule that comes before every other choice, as the plain one does to give a reference.
    rule: str | None = None
    # What the operands of matrix products are rounded to. None is float32.
    precision: str | None = None
    # Those of GPUs, the oldest first. The fields above are then the host's, but for the name.
    architectures: tuple[str, ...] = ()
    # What LLVM may use besides what `cpu` has.
    features: tuple[str, ...] = ()

    def with_precision(self, precision: str | None) -> Target:
        return self._replace(precision=precision) if precision not in (None, "float32") else self

    @property
    def dot(self) -> str | None:
        """The function of words that it computes its precision with, if it has an instruction."""
        function = DOT_INSTRUCTIONS.get(self.processor.dot or "")
        return function if function in _DOTS.get(self.precision, ()) else None

    @property
    def is_native(self) -> bool:
        """If not, numbers are rounded to its precision and then multiplied as float32."""
        return self.precision not in _DOTS or self.dot is not None

    @property
    def unextended(self) -> Target:
        return resolve(self.name.partition("+")[0], self.precision) if self.features else self

    @property
    def is_cuda(self) -> bool:
        return bool(self.architectures)

    @property
    def host(self) -> Target:
        """What runs its entry function."""
        return _baseline(self.triple)._replace(rule=self.rule) if self.is_cuda else self

    @property
    def runs_here(self) -> bool:
        if not self.is_cuda:
            return self.name in runnable()
        card = local_architecture()
        return card is not None and _number(card) >= _number(self.architectures[0])


def _extended(base: Target, suffix: str, feature: str, dot: str) -> Target:
    processor = base.processor._replace(dot=dot)
    return base._replace(name=f"{base.name}+{suffix}", processor=processor, features=(feature,))


_AVX512 = Target("x86-64-v4", _X86, "x86-64-v4", Processor(64, 32, 1024 * _KIB, "vpmaddubsw"))
_ARM = Target("aarch64", "aarch64-linux-gnu", "generic", Processor(16, 32, 1024 * _KIB))
# The best of a family comes first.
_NAMED = (
    _extended(_AVX512, "vnni", "+avx512vnni", "vpdpbusd"),
    _extended(_AVX512, "bf16", "+avx512bf16", "vdpbf16ps"),
    _AVX512,
    Target("x86-64-v3", _X86, "x86-64-v3", Processor(32, 16, 512 * _KIB, "vpmaddubsw")),
    Target("x86-64", _X86, "x86-64", Processor(16, 16, 256 * _KIB)),
    _extended(_ARM, "dotprod", "+dotprod", "sdot"),
    _ARM,
)


def resolve(target: str | Target | None, precision: str | None = None) -> Target:
    """For this processor, an extended instruction set only if the precision has a use for it."""
    if target is None or target == "llvm":
        here = (resolve(name, precision) for name in BEST_FIRST if name in runnable())
        return next((each for each in here if each.dot), host().with_precision(precision))
    return (target if isinstance(target, Target) else _by_name(target)).with_precision(precision)


def _by_name(target: str) -> Target:
    if target == CUDA:
        return _cuda([card] if (card := local_architecture()) else _COMMON_CARDS)
    if isinstance(target, str) and _ARCHITECTURE.fullmatch(target):
        if _number(target) < _number(_COMMON_CARDS[0]):
            raise ArgumentError(f"ragc needs {_COMMON_CARDS[0]} or later, and not {target}")
        return _cuda([target])
    for named in _NAMED:
        if named.name == target:
            return named
    names = ", ".join(named.name for named in _NAMED)
    raise ArgumentError(
        f"unknown target {target!r}; use llvm for this processor, cuda or an architecture such as "
        f"sm_90 for a GPU, or one of {names}"
    )


def resolve_all(
    targets: str | Target | Sequence[str | Target] | None, precision: str | None = None
) -> list[Target]:
    """Each once, and the best of a family first. All GPUs make one target."""
    is_several = isinstance(targets, Sequence) and not isinstance(targets, str | Target)
    given: Any = targets if is_several else [targets]
    if not given:
        raise ArgumentError("the list of targets is empty")
    resolved = [resolve(target, precision) for target in given]
    # An extension that serves another precision must not win over one that serves this.
    resolved = [each.unextended if precision and not each.dot else each for each in resolved]
    by_name = {target.name: target for target in resolved}
    if CUDA in by_name:
        cards = [card for target in resolved for card in target.architectures]
        cards += _COMMON_CARDS * (CUDA in given)
        by_name[CUDA] = by_name[CUDA]._replace(architectures=_in_order(cards))
    return [by_name[name] for name in (CUDA, *(each.name for each in _NAMED)) if name in by_name]


def host() -> Target:
    """The best instruction set that runs here, so that the code runs on all others that have it."""
    return resolve(runnable()[0])


def _baseline(triple: str) -> Target:
    return [named for named in _NAMED if named.triple == triple][-1]


def _cuda(architectures: Iterable[str]) -> Target:
    """Its host code runs on any processor of this one's family."""
    return _baseline(host().triple)._replace(name=CUDA, architectures=_in_order(architectures))


def _in_order(architectures: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(architectures), key=_number))


def _number(architecture: str) -> int:
    return int(architecture.removeprefix("sm_"))
