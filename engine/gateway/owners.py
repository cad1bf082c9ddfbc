"""Whose session is whose. An owner is a keyed hash of credentials, so the log gives no way to guess a key."""

import re
import secrets
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from foldlog.engine.gateway.refusals import Refused
from foldlog.projections.values import to_json, utf8

MAX_NAME_CHARACTERS = 200

# Too wide a net only splits a conversation in two. Too narrow a one would join two users.
_CREDENTIAL = re.compile(r"(?!x-foldlog-|.*idempotency).*(key|token|auth|secret|passw|credential|jwt)", re.I)
_is_credential = lru_cache(lambda name: bool(_CREDENTIAL.match(name)))


class Owners:
    def __init__(self, secret: str) -> None:
        self._key = blake2b(utf8(secret)).digest()

    def keyed_hash(self, data: bytes, size_bytes: int = 16) -> bytes:
        return blake2b(data, key=self._key, digest_size=size_bytes).digest()

    def of(self, fields: Iterable[tuple[str, str]]) -> str:
        """`fields` are a request's headers and query."""
        credentials = sorted((name.lower(), value) for name, value in fields if _is_credential(name))
        return self.keyed_hash(to_json(credentials), size_bytes=10).hex()


def session_id(name: str, owner: str) -> str:
    """`name` may be an id that this owner was given before."""
    name = name.removesuffix(f"@{owner}")
    if not (name.isprintable() and 0 < len(name) <= MAX_NAME_CHARACTERS):
        problem = f"X-Foldlog-Session must be 1 to {MAX_NAME_CHARACTERS} printable characters."
        raise Refused(400, "invalid_session", problem)
    return f"{name}@{owner}"


def new_session_id(owner: str) -> str:
    return session_id(secrets.token_hex(6), owner)


def owner_of(session: str) -> str:
    return session.rpartition("@")[2]
