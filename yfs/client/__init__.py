"""Talking to a master, by node id. `yfs.api` puts paths and tables on top."""
