"""Carries out the requests that are not queries of a tree."""

from typing import Any

from yfs.master import protocol as p
from yfs.master.commands import administration, changes, cluster, transactions
from yfs.master.commands.command import Command

__all__ = ["Command", "run"]


def run(command: Command, request: p.Request[Any]) -> object:
    match request:
        case p.Change():
            changes.apply(command, request)
        case p.AddChunks():
            changes.add_chunks(command, request)
        case p.ForRoot():
            return administration.serve(command, request)
        case p.OnTransactions():
            return transactions.serve(command, request)
        case _:
            return cluster.serve(command, request)
    return None
