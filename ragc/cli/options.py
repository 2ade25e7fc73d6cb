"""The options by which commands take data, cut it into batches and run those."""

from typing import Annotated, Any

import typer

from ragc.io.samples import MAX_ELEMENTS, MAX_ROWS
from ragc.limits import GPU_FACTOR


def _limit(name: str, what: str, default: int) -> Any:
    help = f"The most {what}. The default is {default}, or {default * GPU_FACTOR} for a GPU."
    return typer.Option(name, metavar="N", min=1, help=help)


FORMATS = "text, Parquet, Arrow, .npz, a Kaldi archive or recommender rows"
SAMPLE_HELP = f"Typical inputs: {FORMATS}."
# Not a path, which would lose the slashes of a command in a Kaldi specifier.
SampleOption = Annotated[str | None, typer.Option("--sample", metavar="DATA", help=SAMPLE_HELP)]
MaxElementsOption = Annotated[
    int | None, _limit("--max-elements", "numbers of an input in a batch", MAX_ELEMENTS)
]
MaxRowsOption = Annotated[int | None, _limit("--max-rows", "rows in a batch", MAX_ROWS)]
RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or auto."),
]
