"""How the body of a row is compressed: with Zstandard since format 2, and with zlib in format 1."""

import threading
import zlib

import zstandard
from eventsourcing.persistence import Compressor

COMPRESS_ABOVE_BYTES = 128
"""Below this, compression saves next to nothing."""
_LARGE_BYTES = 2**17
"""Above this, the dictionary does harm: the tables that suit it are too small."""
ERRORS = zstandard.ZstdError, zlib.error

COMMON_TEXT = (
    b'{"policy":{"target_window":null,"context_window":null,"max_output_tokens":null,"trigger_ratio":0.8,'
    b'"reserve_tokens":null,"folds_after_every_cut":false,"backoff_ratio":0.05,"tail_rounds":2,'
    b'"estimates":true,"learns_limits":true,"fits_output_cap":true,"cap_margin_tokens":32768,'
    b'"cap_floor_tokens":null,"recovery":["lower_cap","omit_media","fold","truncate"],"recovery_folds":8,'
    b'"summary_ladder":["replan","transcript","fragments","halve"],"summary_max_tokens":8000,'
    b'"summary_floor_tokens":300,"summary_floor_input_tokens":10000,"summary_instruction":null,'
    b'"archive_bytes":8192,"retries":4,"retry_seconds":0.5,"max_retry_seconds":120.0}}'
    b'{"tools":[{"name":"","description":"","parameters":{"type":"object","properties":{"":{"type":"string"},'
    b'"":{"type":"integer"}},"required":[""],"additionalProperties":false},"handling":"run"}]}'
    b'{"message":{"role":"user","parts":[{"type":"text","text":""}],"origin":"","extra":{"'
    b'{"type":"reasoning","text":"","extra":{"signature":"'
    b'{"completion":{"message":{"role":"assistant","parts":[{"type":"call","id":"call_","name":"",'
    b'"arguments":"{\\""}]},"usage":{"input_tokens":,"output_tokens":,"cached_tokens":,"reasoning_tokens":}}}'
    b'{"result":{"role":"tool","parts":[{"type":"text","text":""}],"call_id":"call_"}}'
)
"""What events have in common, which no row need then spell out. Every byte is part of the stored format."""


class Zstandard(threading.local, Compressor):
    """Each thread keeps its own two contexts, since making one takes longer than a usual row does."""

    def __init__(self) -> None:
        known = zstandard.ZstdCompressionDict(COMMON_TEXT, zstandard.DICT_TYPE_RAWCONTENT)
        self._compressor = zstandard.ZstdCompressor(dict_data=known)
        self._decompressor = zstandard.ZstdDecompressor(known)

    def compress(self, data: bytes) -> bytes:
        if len(data) > _LARGE_BYTES:
            return zstandard.compress(data)
        return self._compressor.compress(data)

    def decompress(self, data: bytes) -> bytes:
        return self._decompressor.decompress(data)
