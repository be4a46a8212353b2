"""The command line. Its modules import NumPy only inside a command, so that `--help` is quick."""
