"""The Python client, by path. The command line is a thin layer over it."""
