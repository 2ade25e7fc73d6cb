"""Where the batches of a file are run. `cluster.py` has the other place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ragc.runtime.module import Module

Outputs = dict[str, Any]
# Runs a module on one batch. It can be pickled.
Call = Callable[[Module], Outputs]


class Workers:
    """This process."""

    def map(
        self, module: Module, calls: Iterable[Call], must_drain: Callable[[], bool] = lambda: False
    ) -> Iterator[Outputs]:
        """The outputs of the calls in order, or the first error in that order.

        While `must_drain` holds, no call is taken ahead of the outputs that have been given.
        """
        return (call(module) for call in calls)
