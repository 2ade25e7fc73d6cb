"""Finds a model's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path

from ragc.errors import ModelError
from ragc.extras import import_extra

_ADVICE = {
    "model.safetensors": "if its weights are in pytorch_model.bin or in shards, load it with "
    "transformers and save it again as one safetensors file",
    "tokenizer.json": "save_pretrained of its tokenizer in transformers writes one",
}


class ModelFiles(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self._paths: dict[str, Path | None] = {}

    @property
    def found(self) -> list[Path]:
        """The files that `find` has given so far."""
        return [path for path in self._paths.values() if path]

    def find(self, filename: str) -> Path | None:
        """The file's local path, or None if the model is known to have no such file."""
        if filename not in self._paths:
            self._paths[filename] = self._locate(filename)
        return self._paths[filename]

    @abstractmethod
    def _locate(self, filename: str) -> Path | None: ...

    def require(self, filename: str) -> Path:
        path = self.find(filename)
        if path is None:
            advice = f"; {_ADVICE[filename]}" if filename in _ADVICE else ""
            raise ModelError(f"{self.name} has no {filename}{advice}")
        return path


def open_model(name_or_folder: str | os.PathLike[str]) -> ModelFiles:
    if not name_or_folder or not isinstance(name_or_folder, str | os.PathLike):
        raise ModelError(f"expected the name or the folder of a model, not {name_or_folder!r}")
    name = os.path.expanduser(name_or_folder)
    if os.path.isdir(name):
        return _Folder(name)
    is_path = not isinstance(name_or_folder, str) or name.startswith((".", "~", os.sep))
    if is_path or os.path.exists(name):
        raise ModelError(f"{name} is not a model's folder")
    return _HubRepository(name)


class _Folder(ModelFiles):
    def _locate(self, filename: str) -> Path | None:
        path = Path(self.name, filename)
        # A dangling link is a broken file, which must not pass for an absent setting.
        return path if os.path.lexists(path) else None


class _HubRepository(ModelFiles):
    """Fetches files one by one, so an unsupported model is refused before its weights arrive."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._hub = import_extra("huggingface_hub", "hub")
        self._commit: str | None = None
        # The cache names a snapshot's folder after its commit. All files then come from that one.
        self._commit = self.require("config.json").parent.name

    def _locate(self, filename: str) -> Path | None:
        if self._commit is not None and self._cached_as_absent(filename):
            return None
        errors = import_extra("huggingface_hub.errors", "hub")
        try:
            return Path(self._hub.hf_hub_download(self.name, filename, revision=self._commit))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.GatedRepoError as error:
            raise ModelError(f"{self.name} is gated: get access, then `hf auth login`") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise ModelError(f"{self.name} is neither a folder nor a model on the hub") from error
        except Exception as error:  # The client lets its HTTP library's own errors through.
            cause = error.__cause__ or error
            if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404:
                return None  # A mirror may omit the header by which the client knows this case.
            raise ModelError(
                f"{self.name} is not a folder, and its {filename} cannot be fetched: {cause}"
            ) from error

    def _cached_as_absent(self, filename: str) -> bool:
        entry = self._hub.try_to_load_from_cache(self.name, filename, revision=self._commit)
        return entry is self._hub._CACHED_NO_EXIST
