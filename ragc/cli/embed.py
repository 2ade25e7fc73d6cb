"""`ragc embed`: a text file in, one vector a line out."""

import sys
import warnings
from collections.abc import Iterator
from itertools import islice
from operator import methodcaller
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from ragc.atomic import refuse_inputs, write_atomically
from ragc.cli.models import Model, Runner, open_model
from ragc.cli.options import RayOption
from ragc.cli.progress import progress_bar
from ragc.cli.targets import PrecisionOption, TargetsOption
from ragc.errors import ModelError
from ragc.io.cluster import open_workers
from ragc.io.formats import STRUCTURED_TEXT
from ragc.io.lines import Lines, open_lines
from ragc.io.npy import write_rows
from ragc.io.samples import batch_limits
from ragc.io.workers import Call, Workers
from ragc.runtime.signature import ArraySpec, Signature


def embed(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A Hugging Face name, a folder or a module file.")
    ],
    texts: Annotated[Path, typer.Argument(metavar="TEXTS", help="UTF-8 text, one text a line.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
    targets: TargetsOption = None,
    precision: PrecisionOption = None,
    ray: RayOption = None,
) -> None:
    """Embed each line of a text file with a sentence encoder.

    Row i of the output is line i of the input, blank lines too.
    """
    model = open_model(name, default_prefix="hf")
    runner = model.runner(targets, precision)
    if texts.suffix.lower() in STRUCTURED_TEXT:
        whole = "so each line is embedded whole, with any header, keys and other columns"
        warnings.warn(f"{texts} is read as plain text, {whole}", stacklevel=1)
    with open_lines(texts) as lines:
        refuse_inputs(output, [texts])
        with write_atomically(output) as stream, open_workers(ray) as workers:
            rows, width = write_rows(stream, _vectors(model, runner, workers, lines, output))
    print(f"Wrote {rows:,} x {width} vectors to {output}", file=sys.stderr)


def _vectors(
    model: Model, runner: Runner, workers: Workers, lines: Lines, output: Path
) -> Iterator[NDArray[Any]]:
    """The vectors of each batch. An empty file gives one empty batch, which tells the width."""
    total = lines.count()
    if (tokenize := model.tokenizer) is None:
        raise ModelError(f"{model.name} has no tokenizer.json, so it cannot embed text")
    with progress_bar() as progress:
        task = progress.add_task("Compiling", total=total)
        refuse_inputs(output, model.sources)
        ids = _input_for_ids(model.name, model.signature)
        module = runner.module()
        progress.reset(task, description="Embedding")

        _, batch_size = batch_limits(tokenize, None, None, runner.on_gpu)
        texts = lines.read(tokenize.max_characters)

        def calls() -> Iterator[Call]:
            while True:
                batch = list(islice(texts, batch_size))
                yield methodcaller("__call__", **{ids: tokenize(batch)})
                if len(batch) < batch_size:
                    return

        for outputs in workers.map(module, calls()):
            yield (vectors := np.asarray(outputs["embedding"]))
            progress.advance(task, len(vectors))


def _input_for_ids(model: str, signature: Signature) -> str:
    """Its name, if the signature is that of a sentence encoder."""
    match list(signature.inputs.items()), signature.outputs.get("embedding"):
        case _, None:
            raise ModelError(f"{model} has no output named embedding: it is {signature}")
        case [(name, ArraySpec("int64", (batch, _)))], ArraySpec(_, (rows, width)) if (
            rows == batch and width.size is not None
        ):
            return name
    raise ModelError(
        f"{model} is {signature}, but embedding text takes "
        "(ids: int64[batch, tokens]) -> (embedding: [batch, width])"
    )
