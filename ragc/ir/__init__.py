"""The intermediate representation: typed, immutable graphs over ragged axes."""
