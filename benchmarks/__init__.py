"""Benchmarks of ragc beside its peers. Run them from the checkout, on Linux."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent


def data_file(*parts: str) -> Path:
    return Path(os.environ.get("RAGC_DATA", "../shared/data"), *parts)
