"""Kernel records: loop nests over scalar expressions that know no target."""
