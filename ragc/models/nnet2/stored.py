"""A model as its file holds it, with every field kept so that it can be written back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ragc.errors import ModelError
from ragc.models.nnet2.components import KINDS, Component, Fields
from ragc.models.nnet2.encodings import BINARY_MARK, Reader, Type, as_binary, as_text

_NAMES = {
    Type.FLAG: "IsGradient",
    Type.INTEGER: "Dim InputDim OutputDim ConstComponentDim LeftContext RightContext NumBlocks "
    "Rank RankIn RankOut UpdatePeriod",
    Type.FLOAT: "LearningRate P Power Scale DropoutScale DropoutProportion Alpha MaxChange "
    "MaxChangePerSample NumSamplesHistory AvgInputCount",
    Type.DOUBLE: "Count",
    Type.INTEGERS: "Context Sizes Reorder",
    Type.VECTOR: "BiasParams Bias Scales ValueSum DerivSum Counts AvgInput",
    Type.MATRIX: "LinearParams CuMatrix",
}
# A field has one type in all components.
_TYPES = {name: type for type, names in _NAMES.items() for name in names.split()}
_TAG = re.compile(r"<(\w+)>", re.ASCII)


class Model(NamedTuple):
    is_binary: bool
    components: list[Component]
    # A raw network has neither. Nothing here depends on the transitions, so they stay unread.
    transitions: bytes | None
    priors: NDArray[Any] | None


def read_model(data: bytes) -> Model:
    reader, transitions, priors = Reader.of(data), None, None
    if not data or data.isspace():
        raise ModelError("it is empty")
    if (first := reader.token()) == "<TransitionModel>":
        transitions, first = reader.through(b"</TransitionModel>"), reader.token()
    if first != "<Nnet>":
        cause = reader.unexpected(first, "the <Nnet> of an nnet2 model").cause
        raise ModelError(f"{cause}; a model is binary or UTF-8, and not compressed")
    reader.expect("<NumComponents>")
    count = reader.value(Type.INTEGER)
    reader.expect("<Components>")
    components = [_read_component(reader) for _ in range(count)]
    reader.expect("</Components>")
    reader.expect("</Nnet>")
    if transitions is not None:
        priors = reader.value(Type.VECTOR)
    reader.expect_end()
    return Model(data.startswith(BINARY_MARK), components, transitions, priors)


def _read_component(reader: Reader) -> Component:
    if not (tag := _TAG.fullmatch(opening := reader.token())):
        raise reader.unexpected(opening, "a component")
    if (kind := tag[1]) not in KINDS:
        raise reader.error(f"{kind} is not a supported component")
    fields = Fields()
    # Old releases of Kaldi closed a SumGroupComponent with its opening tag.
    while (token := reader.token()) not in (f"</{kind}>", opening):
        name = field[1] if (field := _TAG.fullmatch(token)) else ""
        if name not in _TYPES or name in fields:
            raise reader.unexpected(token, f"a field of {kind}, or its end")
        fields[name] = reader.value(_TYPES[name])
    return Component(kind, fields)


def written(model: Model) -> Iterator[bytes]:
    """The pieces of the file, in the encoding that it was read in."""
    encode, newline = (as_binary, b"") if model.is_binary else (as_text, b"\n")
    if model.is_binary:
        yield BINARY_MARK
    if model.transitions is not None:
        yield b"<TransitionModel> " + model.transitions + b" " + newline
    yield b"<Nnet> <NumComponents> " + encode(len(model.components), Type.INTEGER)
    yield b"<Components> "
    for kind, fields in model.components:
        yield f"<{kind}> ".encode()
        for name, value in fields.items():
            yield f"<{name}> ".encode() + encode(value, _TYPES[name])
        yield f"</{kind}> ".encode() + newline
    yield b"</Components> </Nnet> "
    if model.priors is not None:
        yield encode(model.priors, Type.VECTOR)
