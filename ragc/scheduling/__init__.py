"""Rules, which give a kernel record its loops, tiles and threads."""
