"""Users, groups, tokens and accounts. Only root may change them."""

import secrets

from yfs.client.connection import Connection
from yfs.cypress.accounts import Account
from yfs.cypress.principals import Subject, Token, check_name, digest
from yfs.master import protocol as p


class Admin:
    def __init__(self, connection: Connection) -> None:
        self._ask = connection.ask

    def add_user(self, name: str) -> str:
        """Return the user's first token."""
        self._ask(p.AddSubject(_checked(name), is_group=False))
        return self.add_token(name)

    def remove_user(self, name: str) -> None:
        """Its tokens go with it. Its name is never given out again."""
        self._ask(p.RemoveSubject(_checked(name), is_group=False))

    def add_token(self, user: str) -> str:
        """Return a new token. The cluster keeps only its hash, so it cannot be shown again."""
        token = secrets.token_hex(32)
        self._ask(p.AddToken(_checked(user), digest(token)))
        return token

    def revoke_token(self, token_or_id: str) -> None:
        """It stops working at once, on open connections too."""
        known = {token.id for token in self.tokens()}
        hashed = digest(token_or_id).hex()
        found = [each for each in known if each == token_or_id or hashed.startswith(each)]
        self._ask(p.RevokeToken(found[0] if found else ascii(token_or_id[:12])[1:-1]))

    def add_group(self, name: str) -> None:
        self._ask(p.AddSubject(_checked(name), is_group=True))

    def remove_group(self, name: str) -> None:
        self._ask(p.RemoveSubject(_checked(name), is_group=True))

    def add_member(self, group: str, member: str) -> None:
        """The member is a user, or another group."""
        self._ask(p.SetMembership(_checked(group), _checked(member), is_member=True))

    def remove_member(self, group: str, member: str) -> None:
        self._ask(p.SetMembership(_checked(group), _checked(member), is_member=False))

    def subjects(self) -> list[Subject]:
        return self._ask(p.ListPrincipals())[0]

    def tokens(self) -> list[Token]:
        return self._ask(p.ListPrincipals())[1]

    def set_account(
        self,
        name: str,
        *,
        parent: str = "",
        disk_limit_bytes: int | None = None,
        node_limit: int | None = None,
    ) -> None:
        """Make an account, or replace its limits. None means no limit."""
        parent = parent and _checked(parent)
        self._ask(p.DefineAccount(Account(_checked(name), parent, disk_limit_bytes, node_limit)))

    def remove_account(self, name: str) -> None:
        self._ask(p.RemoveAccount(_checked(name)))

    def accounts(self) -> list[Account]:
        return self._ask(p.ListAccounts())


def _checked(name: str) -> str:
    check_name(name)
    return name
