"""Models, written in ragc's public operations."""

from importlib import import_module
from typing import TYPE_CHECKING

from ragc.models import bert
from ragc.models.texts import CrossEncoder, Embedder
from ragc.models.tokenizer import tokenizer_of

__all__ = ["CrossEncoder", "Embedder", "bert", "nnet2", "tokenizer_of", "wide_deep"]

if TYPE_CHECKING:
    from ragc.models import nnet2, wide_deep
else:

    def __getattr__(name):
        """Every command imports this package, and few need the other models or `ragc.nn`."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
