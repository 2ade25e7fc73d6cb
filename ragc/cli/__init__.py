"""The `ragc` command."""

from ragc.cli.app import main

__all__ = ["main"]
