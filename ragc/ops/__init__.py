"""The operation library, written in the IR's primitives."""
