"""The stored form of an event or a snapshot, the same in every database.

    bytes 0-3    CRC-32 of "session NUL position NUL topic NUL" and then of all the bytes below
    byte  4      format version
    byte  5      flags: 1 if the body is compressed, 2 if it is then encrypted
    bytes 6-13   time of the commit, in ms since the epoch
    bytes 14-17  mark of the append, by which a writer knows its own rows from a rival's identical ones
    the rest     the body

Numbers are little-endian. The first five bytes keep their meaning in every version, so that damage is never
taken for a newer format.
"""

import struct
import zlib
from collections.abc import Callable

from eventsourcing.persistence import Cipher

from foldlog.engine.store.codec import Payload, UnknownTopic, decode
from foldlog.engine.store.compression import COMPRESS_ABOVE_BYTES, ERRORS, Zstandard
from foldlog.projections.errors import DamagedLog, NewerFormat
from foldlog.projections.events import Record

FORMAT_VERSION = 2
MARK_BITS = 32

Row = tuple[int, str, bytes]
"""Position, topic and stored bytes."""

_COMPRESSED, _ENCRYPTED = 1, 2
_CHECKSUM = struct.Struct("<I")
_FIELDS = struct.Struct("<BBqI")
_HEADER = struct.Struct("<IBBqI")


class NewerEvent(NewerFormat):
    """One event is beyond this release."""

    def __init__(self, session: str, position: int, novelty: str) -> None:
        super().__init__(session, position, novelty)
        self.session, self.position, self.novelty = session, position, novelty

    def __str__(self) -> str:
        return (
            f"Session {self.session!r} cannot be read at position {self.position}: "
            f"a later release wrote it ({self.novelty}). Upgrade foldlog."
        )


class Packer:
    def __init__(self, compresses: bool, cipher: Cipher | None = None) -> None:
        self._compresses, self._cipher, self._compressor = compresses, cipher, Zstandard()
        self._decompress_by_format: dict[int, Callable[[bytes], bytes]]
        self._decompress_by_format = {1: zlib.decompress, 2: self._compressor.decompress}

    def pack(self, session: str, position: int, payload: Payload, *, at_ms: int, mark: int) -> bytes:
        body, flags = payload.data, 0
        if self._compresses and len(body) > COMPRESS_ABOVE_BYTES:
            smaller = self._compressor.compress(body)
            if len(smaller) < len(body):
                body, flags = smaller, _COMPRESSED
        if self._cipher:
            body, flags = self._cipher.encrypt(body), flags | _ENCRYPTED
        checked = _FIELDS.pack(FORMAT_VERSION, flags, at_ms, mark) + body
        return _CHECKSUM.pack(_checksum(session, position, payload.topic, checked)) + checked

    def unpack(self, session: str, row: Row) -> tuple[int, Payload]:
        """The time in ms and the payload. Raises `DamagedLog` or `NewerEvent`."""
        position, topic, stored = row
        try:
            checksum, version, flags, at_ms, _ = _HEADER.unpack_from(stored)
            if checksum != _checksum(session, position, topic, stored[_CHECKSUM.size :]):
                raise damaged(session, position, "the event does not match its checksum")
            decompress = self._decompress_by_format.get(version)
            if decompress is None or flags & ~(_COMPRESSED | _ENCRYPTED):
                raise NewerEvent(session, position, f"format {version}, flags {flags}")
            if bool(flags & _ENCRYPTED) != bool(self._cipher):
                raise damaged(session, position, "the event is not encrypted as its database is")
            body = self._cipher.decrypt(stored[_HEADER.size :]) if self._cipher else stored[_HEADER.size :]
            return at_ms, Payload(topic, decompress(body) if flags & _COMPRESSED else body)
        except (struct.error, *ERRORS, ValueError, TypeError):  # SQLite lets a column hold any type
            raise damaged(session, position, "the event is cut short or garbled") from None


def check_format(version: int, database: object) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"Cannot open {database}: it has format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade foldlog."
        )


def to_record(session: str, position: int, at_ms: int, payload: Payload) -> Record:
    """Raises `DamagedLog` or `NewerEvent`."""
    try:
        return Record(session, position, at_ms, decode(payload))
    except UnknownTopic as error:
        raise NewerEvent(session, position, str(error)) from None
    except ValueError as error:
        raise damaged(session, position, f"it is not a valid {payload.topic} event ({error})") from None


def damaged(session: str, position: int, problem: str) -> DamagedLog:
    return DamagedLog(session, position, f"{problem}. Restore the database from a backup.")


def _checksum(session: str, position: int, topic: str, checked: bytes) -> int:
    return zlib.crc32(checked, zlib.crc32(f"{session}\0{position}\0{topic}\0".encode()))
