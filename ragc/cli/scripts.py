"""Takes a graph from a user's Python file, and reports an error there with its line."""

import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType

import ragc as rc
from ragc.errors import ModelError, RagcError, file_errors

# Neither `__main__`, whose block must not run, nor the file's name, which a library may have too.
_MODULE_NAME = "__ragc_model__"


def read_graph(path: Path, name: str) -> rc.Graph:
    """What the file calls `name`: a graph, or a function of no arguments that returns one."""
    with file_errors("read", path):
        source = path.read_bytes()
    sys.modules[_MODULE_NAME] = script = ModuleType(_MODULE_NAME)
    script.__file__ = os.path.abspath(path)
    with _running(path):
        exec(compile(source, path, "exec", dont_inherit=True), vars(script))
        found, verb = vars(script).get(name), "is"
        if callable(found) and not isinstance(found, rc.Graph | rc.Module):
            found, verb = found(), "returns a value"

    if name not in vars(script):
        graphs = [key for key, value in vars(script).items() if isinstance(value, rc.Graph)]
        hint = f"; it has {', '.join(graphs)}" if graphs else ""
        raise ModelError(f"{path} defines nothing named {name!r}{hint}")
    if not isinstance(found, rc.Graph):
        raise ModelError(f"{path}:{name} {verb} of type {type(found).__name__}, not an rc.Graph")
    return found


@contextmanager
def locating() -> Iterator[None]:
    """Puts into an error's cause the line that traced the operation at fault."""
    try:
        yield
    except RagcError as error:
        if error.site is None:
            raise
        raise ModelError(f"{error.site.location}: {_cause(error)}") from error


@contextmanager
def _running(path: Path) -> Iterator[None]:
    """As under `python FILE`, the file can import its neighbours and sees no options of ours."""
    outer = sys.path, sys.argv
    sys.path, sys.argv = [str(path.resolve().parent), *sys.path], [str(path)]
    try:
        # If the file changes the working folder, the command's paths must not move with it.
        with chdir(os.curdir):
            yield
    except (Exception, SystemExit) as error:
        raise ModelError(f"{_location(error) or path}: {_cause(error)}") from error
    finally:
        sys.path, sys.argv = outer


def _location(error: BaseException) -> str | None:
    """The innermost line that is in no library."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((str(error.filename), error.lineno))
    folders = [*rc.__path__, sysconfig.get_path("stdlib"), *site.getsitepackages()]
    libraries = tuple(folder + os.sep for folder in folders)
    for file, line in reversed(lines):
        if os.path.isfile(file) and not file.startswith(libraries):
            return f"{file}:{line}"
    return None


def _cause(error: BaseException) -> str:
    if isinstance(error, RagcError):
        return f"{error.site.operation}: {error.cause}" if error.site else error.cause
    detail = error.msg if isinstance(error, SyntaxError) else str(error)
    return ": ".join(filter(None, [type(error).__name__, detail]))
