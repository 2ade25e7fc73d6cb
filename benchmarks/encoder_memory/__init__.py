"""ragc's memory on all-MiniLM-L6-v2, by the size of a batch and over many batches."""
