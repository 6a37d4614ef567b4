"""An ordered, durable, multi-version byte map with one writer.

`engine` is the contract that a database must meet, `writer` applies requests and commits them
in groups, and `versions` keeps the past readable.
"""
