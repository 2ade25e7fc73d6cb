"""`ragc run`: a table of inputs in, a table of outputs out."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ragc.atomic import refuse_inputs, write_atomically
from ragc.cli.models import ModelArgument, open_model
from ragc.cli.options import FORMATS, MaxElementsOption, MaxRowsOption, RayOption
from ragc.cli.progress import progress_bar
from ragc.cli.targets import PrecisionOption, TargetsOption
from ragc.io.cluster import open_workers
from ragc.io.formats import output_format
from ragc.io.results import write_table
from ragc.io.running import Job
from ragc.io.samples import batch_limits, files_read, open_source
from ragc.wording import counted


def _repeated(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


def run(
    spec: ModelArgument,
    data: Annotated[str, typer.Argument(metavar="INPUT", help=f"Any of {FORMATS}.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .parquet or .arrow file to write.")
    ],
    keep: Annotated[list[str] | None, _repeated("COLUMN", "Copy a column to the output.")] = None,
    select: Annotated[list[str] | None, _repeated("OUTPUT", "Write only this output.")] = None,
    column: Annotated[
        list[str] | None, _repeated("INPUT=COLUMN", "Read an input from a column of another name.")
    ] = None,
    targets: TargetsOption = None,
    precision: PrecisionOption = None,
    max_elements: MaxElementsOption = None,
    max_rows: MaxRowsOption = None,
    ray: RayOption = None,
) -> None:
    """Stream a file through a model. Columns are inputs by name.

    Row i of the output is computed from row i of the input. With no limit given, a model that
    has a tokenizer gets 32 rows at a time, or 256 on a GPU.
    """
    renamed, format = _pairs(column or []), output_format(output)
    model = open_model(spec)
    runner, tokenizer = model.runner(targets, precision), model.tokenizer
    limits = batch_limits(tokenizer, max_elements, max_rows, runner.on_gpu)
    with open_source(data, tokenizer) as source:
        job = Job(source, model.signature, tokenizer, renamed, keep or [], select or [])
        refuse_inputs(output, [*files_read(data), *model.sources])
        with (
            write_atomically(output) as stream,
            open_workers(ray) as workers,
            progress_bar() as progress,
        ):
            task = progress.add_task("Compiling", total=source.count())
            module = runner.module()
            progress.reset(task, description="Running")

            def results() -> Iterator[Any]:
                for part in job.results(module, *limits, workers):
                    progress.advance(task, len(part))
                    yield part

            rows = write_table(stream, format, job.schema, results())
    print(f"Wrote {counted(rows, 'row')} to {output}", file=sys.stderr)


def _pairs(options: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options:
        name, equals, column = option.partition("=")
        if not equals or pairs.setdefault(name, column) != column:
            cause = (
                f"{name!r} is given two columns" if equals else f"{option!r} is not INPUT=COLUMN"
            )
            raise typer.BadParameter(cause, param_hint="--column")
    return pairs
