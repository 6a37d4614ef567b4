"""Users, groups and tokens.

A token is stored only as its SHA-256, which is enough for a random secret. A removed name is never
given out again, since access control lists may still hold it.
"""

import hashlib
import re

import msgspec

from yfs.cypress import keys
from yfs.cypress.access import EVERYONE, OWNER, ROOT_IDENTITY, ROOT_USER, Identity
from yfs.errors import AlreadyExists, InvalidRequest, NotFound
from yfs.store.view import WritableView, scan_prefix

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}")
_BUILT_IN = frozenset({ROOT_USER, EVERYONE, OWNER})
_TOKEN_ID_BYTES = 6


class Subject(msgspec.Struct):
    name: str
    is_group: bool
    member_of: list[str] = []
    is_removed: bool = False


class Token(msgspec.Struct):
    id: str
    """The start of its digest: enough to name it, and of no use for signing in."""
    user: str


_decode_subject = msgspec.msgpack.Decoder(Subject).decode


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidRequest(f"{name!r} is not a name: use up to 64 letters, digits and _.@-")


class Principals:
    def __init__(self, raw: WritableView) -> None:
        self._raw = raw

    def user_of(self, token_digest: bytes) -> str | None:
        user = self._raw.get(keys.TOKENS + token_digest)
        return user.decode() if user else None

    def identity(self, user: str) -> Identity:
        if user == ROOT_USER:
            return ROOT_IDENTITY
        return Identity(user, frozenset({EVERYONE, *self._closure(user)}))

    def require_known(self, name: str) -> None:
        """A removed name passes, since a list that holds it must still be open to editing."""
        if name not in _BUILT_IN and not self._raw.get(keys.SUBJECTS + name.encode()):
            self._get(name)

    def subjects(self) -> list[Subject]:
        every = (_decode_subject(stored) for _, stored in scan_prefix(self._raw, keys.SUBJECTS))
        return [subject for subject in every if not subject.is_removed]

    def tokens(self) -> list[Token]:
        stored = scan_prefix(self._raw, keys.TOKENS)
        return [Token(key[1:][:_TOKEN_ID_BYTES].hex(), user.decode()) for key, user in stored]

    def add(self, name: str, is_group: bool) -> None:
        check_name(name)
        if name in _BUILT_IN or self._raw.get(keys.SUBJECTS + name.encode()):
            raise AlreadyExists(f"the name {name!r} is, or once was, a user's or a group's")
        self._save(Subject(name, is_group))

    def remove(self, name: str, is_group: bool) -> None:
        self._get(name, is_group)
        self._save(Subject(name, is_group, is_removed=True))
        for member in self.subjects():
            if name in member.member_of:
                member.member_of.remove(name)
                self._save(member)
        for token in self.tokens():
            if token.user == name:
                self.revoke_token(token.id)

    def set_membership(self, group: str, name: str, is_member: bool) -> None:
        self._get(group, is_group=True)
        member = self._get(name)
        if is_member and name in self._closure(group):
            raise InvalidRequest(f"{name!r} cannot join {group!r}, which is already within it")
        others = set(member.member_of) - {group}
        member.member_of = sorted(others | {group} if is_member else others)
        self._save(member)

    def add_token(self, user: str, token_digest: bytes) -> None:
        self._get(user, is_group=False)
        self._raw.put(keys.TOKENS + token_digest, user.encode())

    def revoke_token(self, token_id: str) -> None:
        if token_id not in {token.id for token in self.tokens()}:
            raise NotFound(f"there is no token with the id {token_id!r}")
        for key, _ in list(scan_prefix(self._raw, keys.TOKENS + bytes.fromhex(token_id))):
            self._raw.put(key, None)

    def _closure(self, name: str) -> set[str]:
        found, unvisited = {name}, [name]
        while unvisited:
            groups = set(self._get(unvisited.pop()).member_of) - found
            found |= groups
            unvisited += groups
        return found

    def _get(self, name: str, is_group: bool | None = None) -> Subject:
        stored = self._raw.get(keys.SUBJECTS + name.encode())
        subject = _decode_subject(stored) if stored else None
        if not subject or subject.is_removed or is_group not in (None, subject.is_group):
            kind = {None: "user or group", True: "group", False: "user"}[is_group]
            raise NotFound(f"there is no {kind} named {name!r}")
        return subject

    def _save(self, subject: Subject) -> None:
        self._raw.put(keys.SUBJECTS + subject.name.encode(), msgspec.msgpack.encode(subject))
