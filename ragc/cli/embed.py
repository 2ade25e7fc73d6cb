"""`ragc embed`: a text file in, one vector a line out."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from numpy.typing import NDArray

import ragc as rc
from ragc.cli.progress import progress_bar
from ragc.errors import FileError
from ragc.io.atomic import write_atomically
from ragc.io.lines import Lines, open_lines
from ragc.io.npy import write_rows
from ragc.models import bert

_BATCH_SIZE = 32


def embed(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A Hugging Face name or a folder.")],
    texts: Annotated[Path, typer.Argument(metavar="TEXTS", help="UTF-8 text, one text a line.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npy file to write.")],
) -> None:
    """Embed each line of a text file with a BERT sentence encoder.

    Row i of the output is line i of the input, blank lines too.
    """
    with open_lines(texts) as lines:
        if os.path.exists(output) and output.samefile(texts):
            raise FileError(f"cannot write {output}: it is the input file")
        with write_atomically(output) as stream:
            rows, width = write_rows(stream, _vectors(name, lines))
    print(f"Wrote {rows:,} x {width} vectors to {output}", file=sys.stderr)


def _vectors(name: str, lines: Lines) -> Iterator[NDArray[Any]]:
    """The vectors of each batch. An empty file gives one empty batch, which tells the width."""
    total = lines.count()
    tokenize, graph = bert.load_tokenizer(name), bert.load(name)
    with progress_bar() as progress:
        task = progress.add_task("Compiling", total=total)
        module = rc.compile(graph)
        progress.reset(task, description="Embedding")

        texts = lines.read(tokenize.max_characters)
        while True:
            batch = list(islice(texts, _BATCH_SIZE))
            yield module(ids=tokenize(batch))["embedding"]
            progress.advance(task, len(batch))
            if len(batch) < _BATCH_SIZE:
                return
