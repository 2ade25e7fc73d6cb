"""`ragc compile`: a model in, a module file or a bundle for C out."""

import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

import ragc as rc
from ragc.api.modules import check_precision
from ragc.atomic import check_writable, refuse_inputs
from ragc.cli.models import ModelArgument, open_model
from ragc.cli.options import MaxElementsOption, MaxRowsOption, SampleOption
from ragc.cli.progress import steps
from ragc.cli.sample import Sample, tuned_only_in
from ragc.cli.targets import PrecisionOption, TargetsOption
from ragc.errors import FileError, ModelError
from ragc.io.samples import files_read
from ragc.runtime.buckets import Bucket
from ragc.runtime.module import executable_of
from ragc.runtime.routine import obstacle
from ragc.wording import counted


def compile(
    spec: ModelArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The module file to write.")
    ] = None,
    targets: TargetsOption = None,
    precision: PrecisionOption = None,
    data: SampleOption = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder to write for C programs.")
    ] = None,
    max_elements: MaxElementsOption = None,
    max_rows: MaxRowsOption = None,
) -> None:
    """Compile a model ahead of time.

    The module serves every batch size and all lengths. With a sample, only the buckets that it
    fills get tuned code, and the module must run on it before anything is written.
    """
    from ragc.bundle import check_targets, write_bundle
    from ragc.compiler.targets import resolve_all

    _check_outputs(output, bundle)
    check_precision(precision)
    families = [target.name for target in resolve_all(targets, precision)]
    if bundle:
        check_targets(families)

    with steps() as begin:
        begin("Reading the model")
        model = open_model(spec)
        if model.graph is None and (targets or precision):
            raise ModelError(f"{spec} is compiled already, so its targets and precision are fixed")
        if output:
            refuse_inputs(output, [*model.sources, *files_read(data)])
        sample = Sample(data, model, max_elements, max_rows) if data else None
        buckets: Collection[Bucket] = ()
        if sample and model.graph:
            begin("Reading the sample")
            buckets = sample.buckets(model.graph, families)

        begin("Compiling")
        module = model.module(targets, precision, tuned_only_in(buckets) if buckets else None)
        facts = list(_facts(module, buckets))
        if sample and not (cause := obstacle(executable_of(module))):
            begin("Running the sample")
            facts.append(("sample", f"{counted(sample.check(module), 'row')} ran"))
        elif sample:
            cause = cause if module.architectures else "no target is this processor"
            facts.append(("sample", f"not run, since {cause}"))

        begin("Writing")
        written = []
        if bundle:
            check_targets(module.targets)
        if output:
            module.save(output)
            written.append(f"{output} ({decimal(output.stat().st_size)})")
        if bundle:
            write_bundle(module, bundle)
            written.append(f"the bundle {bundle}")
    lines = (f"  {name:<10} {value}" for name, value in facts)
    print(f"Wrote {' and '.join(written)}", *lines, sep="\n", file=sys.stderr)


def _check_outputs(output: Path | None, bundle: Path | None) -> None:
    from ragc.bundle import check_folder

    if not output and not bundle:
        raise typer.TyperException("Give --output, --bundle or both.")
    if (
        output
        and bundle
        and Path(os.path.realpath(output)).is_relative_to(os.path.realpath(bundle))
    ):
        raise FileError(f"cannot write {output}: the bundle takes the place of all of {bundle}")
    if output:
        check_writable(output)
    if bundle:
        check_folder(bundle)


def _facts(module: rc.Module, buckets: Collection[Bucket]) -> Iterator[tuple[str, str]]:
    yield "signature", str(module.signature)
    for target, program in module.description.get("targets", {}).items():
        schedules = [kernel["schedules"].values() for kernel in program["kernels"]]
        tuned = sum(any(each["tuned"] for each in by_bucket) for by_bucket in schedules)
        yield target, f"{counted(len(schedules), 'kernel')}, {tuned} tuned"
    if module.architectures:
        yield "cards", f"{', '.join(module.architectures)} and later"
    if module.attachments:
        yield "attached", ", ".join(module.attachments)
    if buckets:
        yield "buckets", ", ".join(sorted(map(str, buckets)))
