"""Benchmarks of ragc beside its peers. Run them from the checkout, on Linux."""
