"""Ragged storage: building, checking and viewing it. Nothing here computes on the elements."""
