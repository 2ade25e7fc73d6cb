"""Pretrained models, written in ragc's public operations."""

from ragc.models import bert

__all__ = ["bert"]
