"""Rewrites of the IR, and fusion into kernel records."""
