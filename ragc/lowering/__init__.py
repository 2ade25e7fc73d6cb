"""From kernel records and programs to TIR: the pieces that every scheduling rule builds with."""
