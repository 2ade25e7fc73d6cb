"""Tells a file's format from its name."""

from pathlib import Path
from typing import Literal

from ragc.errors import FileError
from ragc.io.kaldi.specifiers import means_specifier

Format = Literal["parquet", "arrow", "arrow stream", "npz", "kaldi", "recommender", "text"]

_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
    ".arrows": "arrow stream",
}
_ONLY_READ: dict[str, Format] = {".npz": "npz", ".ark": "kaldi", ".scp": "kaldi"}
# Read as one text a line, these would give results, but for the wrong texts.
STRUCTURED_TEXT = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def input_format(path: Path | str) -> Format:
    if means_specifier(path):
        return "kaldi"
    if str(path).lower().endswith((".rmf", ".rmf.gz")):
        return "recommender"
    name = Path(str(path).lower())
    # pandas names a Parquet file after the compression inside it.
    if name.suffixes[-2:] == [".parquet", ".gzip"]:
        return "parquet"
    if (suffix := name.suffix) in STRUCTURED_TEXT:
        raise FileError(
            f"cannot read {path}: {suffix} files are not supported; convert it to Parquet"
        )
    return (_BY_SUFFIX | _ONLY_READ).get(suffix, "text")


def output_format(path: Path) -> Format:
    if (found := _BY_SUFFIX.get(path.suffix.lower())) is None:
        raise FileError(f"cannot write {path}: its name must end in .parquet or .arrow")
    return found
