"""PyTorch models, converted by `ragc.torch.convert` with no change, beside a peer.

A workload is a module, and a line in `workloads.py`. It imports PyTorch only inside functions:

- `missing_data()` says why the data cannot be read, if so.
- `sets(shrink)` gives lists of samples by title, as NumPy arrays with no batch axis.
- `graph()` converts the model. The graph has one input, and one output with no ragged axis.
- `peer()` gives a `benchmarks.passes.Runner`.

`sets` and `graph` run where PyTorch is installed. The compiled module is saved, and timed without.
"""
