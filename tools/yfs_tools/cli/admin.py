"""Commands on users, groups and accounts."""

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import yfs
from yfs_tools.cli.console import Arguments, Commands, command, emit, emit_rows, group, json_flag

if TYPE_CHECKING:
    from yfs.api.admin import Admin


def register(commands: Commands) -> None:
    users = group(commands, "user", "manage users and their tokens")
    _simple(users, "add", "Add a user, and print its token.", lambda a: a.add_user, "name")
    _simple(users, "remove", "Remove a user and its tokens.", lambda a: a.remove_user, "name")
    _simple(users, "token", "Print a new token for a user.", lambda a: a.add_token, "name")
    _simple(users, "revoke", "Revoke a token, or its id.", lambda a: a.revoke_token, "token")
    json_flag(command(users, "list", list_users))

    groups = group(commands, "group", "manage groups of users")
    _simple(groups, "add", "Add a group.", lambda a: a.add_group, "name")
    _simple(groups, "remove", "Remove a group.", lambda a: a.remove_group, "name")
    pair = "group", "member"
    _simple(groups, "add-member", "Add a user or a group to it.", lambda a: a.add_member, *pair)
    _simple(groups, "remove-member", "Take a member out.", lambda a: a.remove_member, *pair)
    json_flag(command(groups, "list", list_groups))

    accounts = group(commands, "account", "manage quotas")
    add = command(accounts, "set", set_account, "name").add_argument
    add("--parent", default="", help="for a new account (default: root)")
    add("--disk", type=_limit, default=..., metavar="SIZE", help="such as 500M or 2T, or none")
    add("--nodes", type=_limit, default=..., metavar="N", help="files and directories, or none")
    _simple(accounts, "remove", "Remove an empty account.", lambda a: a.remove_account, "name")
    json_flag(command(accounts, "list", list_accounts))


def list_users(arguments: Arguments) -> None:
    """List the users, with their groups and the ids of their tokens."""
    with yfs.connect() as client:
        subjects, tokens = client.admin.subjects(), client.admin.tokens()
    rows = [
        {
            "name": user.name,
            "groups": user.member_of,
            "tokens": [token.id for token in tokens if token.user == user.name],
        }
        for user in subjects
        if not user.is_group
    ]
    emit_rows(rows, as_json=arguments.json)


def list_groups(arguments: Arguments) -> None:
    """List the groups, with their members."""
    with yfs.connect() as client:
        subjects = client.admin.subjects()
    rows = [
        {"name": each.name, "members": [m.name for m in subjects if each.name in m.member_of]}
        for each in subjects
        if each.is_group
    ]
    emit_rows(rows, as_json=arguments.json)


def set_account(arguments: Arguments) -> None:
    """Make an account, or change its limits.

    `yfs set DIR/@account NAME` then charges what is created below DIR to it.
    """
    with yfs.connect() as client:
        old = {each.name: each for each in client.admin.accounts()}.get(arguments.name)
        kept = (old.disk_limit_bytes, old.node_limit) if old else (None, None)
        given = arguments.disk, arguments.nodes
        disk, nodes = (each if new is ... else new for each, new in zip(kept, given, strict=True))
        client.admin.set_account(
            arguments.name, parent=arguments.parent, disk_limit_bytes=disk, node_limit=nodes
        )


def list_accounts(arguments: Arguments) -> None:
    """List the accounts: name, parent, bytes used and allowed, nodes used and allowed."""
    with yfs.connect() as client:
        accounts = client.admin.accounts()
    rows = [
        {
            "name": each.name,
            "parent": each.parent or None,
            "disk_bytes": each.usage.disk_bytes,
            "disk_limit_bytes": each.disk_limit_bytes,
            "nodes": each.usage.nodes,
            "node_limit": each.node_limit,
        }
        for each in accounts
    ]
    emit_rows(rows, as_json=arguments.json)


def _simple(
    commands: Commands,
    name: str,
    summary: str,
    method: Callable[["Admin"], Callable[..., str | None]],
    *positionals: str,
) -> None:
    """Add a command that passes its arguments to one method, and prints what that returns."""

    def run(arguments: Arguments) -> None:
        with yfs.connect() as client:
            if result := method(client.admin)(*(getattr(arguments, each) for each in positionals)):
                emit(result)

    run.__doc__ = summary
    command(commands, name, run, *positionals)


def _limit(text: str) -> int | None:
    if text.lower() == "none":
        return None
    if not (
        found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGTP]?)(?:i?B)?", text, re.IGNORECASE)
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is not a limit such as 1000, 500M, 2T or none")
    return min(int(float(found[1]) * 1024 ** " KMGTP".index(found[2].upper() or " ")), 1 << 62)
