"""Fusion: which values are stored, and the kernel that computes each."""
