"""The pipeline from a graph to machine code."""
