"""Running compiled code. Nothing here imports the compiler."""
