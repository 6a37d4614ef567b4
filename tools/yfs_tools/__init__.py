"""The `yfs` command, and the processes that it starts."""
