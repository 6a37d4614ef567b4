"""The cluster as a directory, through FUSE.

All state here belongs to one trio thread. Whatever can block runs in a worker thread and hands its
result back. `operations` receives the kernel's requests and passes each to an `inodes` object:
a Cypress node (`nodes`), or one of the unlisted names (`transactions`, `conversions`).
"""
