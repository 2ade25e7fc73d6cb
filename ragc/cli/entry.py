"""Starts a command, and turns each way that it can end into a status and at most one line."""

import gc
import os
import signal
import sys
import warnings
from types import FrameType
from typing import NoReturn

from ragc.cli.usage import UsageError
from ragc.errors import RagcError


class _Stopped(BaseException):
    """A signal, raised so that the stack unwinds and unfinished files are removed."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def main() -> NoReturn:
    # What has been imported stays, and searching it for garbage slows a short run by a tenth.
    gc.freeze()
    # With standard error closed, `print` would put the log among the results.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    # The hub's client logs every retry of a failure that we report once.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.formatwarning = lambda message, *_, **__: f"ragc: warning: {message}\n"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)
    try:
        sys.exit(_run(sys.argv[1:] or ["--help"]))
    except RagcError as error:
        _fail(error.cause, status=1)
    except MemoryError as error:  # NumPy's names the size
        _fail(": ".join(filter(None, ["out of memory", str(error)])), status=1)
    except UsageError as error:
        _fail(f"{error} (see --help)", status=2)
    except OSError as error:  # such as a full disk under standard output
        _fail(str(error), status=1)
    except _Stopped as stop:
        _fail(f"stopped by {stop.signal.name}", status=128 + stop.signal)


def _run(arguments: list[str]) -> int | None:
    # A recipe starts this one for every job, so it does not wait for the others to be imported.
    if arguments[0] == "nnet-compute":
        from ragc.cli.nnet_compute import nnet_compute

        nnet_compute(arguments[1:])
        return 0
    from ragc.cli.app import dispatch

    return dispatch(arguments)


def _stop(number: int, _frame: FrameType | None) -> NoReturn:
    raise _Stopped(number)


def _fail(message: str, status: int) -> NoReturn:
    print("ragc:", *filter(None, message.splitlines()), file=sys.stderr)
    sys.exit(status)
