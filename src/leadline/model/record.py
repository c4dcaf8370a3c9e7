"""How Helm packs a release record into a Secret or ConfigMap."""

import base64
import gzip
import io
import zlib

import msgspec

from leadline.model.objects import Json, Ref, dig, merged

MAX_STORED_BYTES = 1_048_576
"""What Kubernetes lets a Secret or ConfigMap hold."""
MAX_RECORD_BYTES = 100 * 1024 * 1024


class RecordError(ValueError):
    """The record cannot be decoded. Helm passes over such a record."""


def is_record(ref: Ref) -> bool:
    return ref.is_a("", "Secret", "ConfigMap") and ref.name.startswith("sh.helm.release.v1.")


def payload(stored: Json) -> bytes:
    """The bytes that count against the size limit."""
    text = str(dig(stored, "data", "release") or "")
    return base64.b64decode(text) if stored.get("kind") == "Secret" else text.encode()


def decode(stored: Json) -> Json:
    try:
        packed = base64.b64decode(payload(stored))
        if packed.startswith(b"\x1f\x8b"):
            packed = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_RECORD_BYTES + 1)
        if len(packed) > MAX_RECORD_BYTES:
            raise RecordError(f"it unpacks to more than {MAX_RECORD_BYTES >> 20} MiB")
        return msgspec.json.decode(packed, type=Json)
    except (ValueError, OSError, EOFError, zlib.error, RecursionError) as error:
        raise RecordError(str(error)) from None


def editing(stored: Json, changes: Json) -> Json:
    """The merge patch for `stored` that applies a merge patch to the record inside."""
    record = merged(decode(stored), changes)
    packed = base64.b64encode(gzip.compress(msgspec.json.encode(record), mtime=0))
    if stored.get("kind") == "Secret":
        packed = base64.b64encode(packed)
    return {
        "metadata": {"labels": {"status": dig(record, "info", "status")}},
        "data": {"release": packed.decode()},
    }
