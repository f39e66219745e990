"""The file: a header, a manifest in JSON, and payloads that are named by their SHA-256.

The checksum covers the header and the manifest, and through those names every payload.
"""

from __future__ import annotations

import hashlib
import json
import os
import stat
import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tunewright.artifacts.fields import Malformed, listed, natural, require, typed
from tunewright.support.errors import ArtifactError
from tunewright.support.files import nests_past, replacing

VERSION = 1
MAGIC = b"\x89TWA\r\n\x1a\n"
MOST_BYTES, MOST_MANIFEST_BYTES, MOST_NESTING = 16 << 30, 64 << 20, 64
HEADER = struct.Struct("<8sIIQ")
"""The magic, the version, the manifest's size and the file's. The checksum follows."""
MANIFEST_AT = HEADER.size + hashlib.sha256().digest_size
_ALIGNMENT = 64
_ALTERED = "so the file has been altered or damaged"

Payloads = Mapping[str, bytes | memoryview]


class Contents(NamedTuple):
    manifest: dict[str, Any]
    payloads: Payloads


def payload_name(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def packed(contents: Contents) -> list[bytes | memoryview]:
    """The file, in pieces."""
    pieces: list[bytes | memoryview] = []
    places, end = {}, 0
    for name, data in sorted(contents.payloads.items()):
        pieces += [bytes(-end % _ALIGNMENT), data]
        end += -end % _ALIGNMENT
        places[name] = [end, len(data)]
        end += len(data)
    text = json.dumps({**contents.manifest, "payloads": places}, separators=(",", ":")).encode()
    text += b" " * (-(MANIFEST_AT + len(text)) % _ALIGNMENT)
    size = MANIFEST_AT + len(text) + end
    _require_within_limits(size, len(text))
    _require_shallow(text)
    header = HEADER.pack(MAGIC, VERSION, len(text), size)
    return [header, _checksum(header, text), text, *pieces]


def write_file(path: str, pieces: Iterable[bytes | memoryview]) -> None:
    path = os.path.realpath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise ArtifactError(f"{path} is not a regular file")
    try:
        with replacing(path) as file:
            file.writelines(pieces)
    except OSError as problem:  # It names the draft, which the caller has never heard of.
        raise OSError(problem.errno, problem.strerror, path) from None


def read_file(path: str) -> memoryview:
    """Its bytes, aligned so that arrays can stay where they lie."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ArtifactError("it is not a regular file")
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        _manifest_size(file.read(MANIFEST_AT), size)
        file.seek(0)
        data = aligned(size)
        return data[: file.readinto(data)].toreadonly()


def aligned(size: int) -> memoryview:
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].data


def unpacked(data: memoryview) -> Contents:
    end = MANIFEST_AT + _manifest_size(bytes(data[:MANIFEST_AT]), len(data))
    text = bytes(data[MANIFEST_AT:end])
    if _checksum(bytes(data[: HEADER.size]), text) != data[HEADER.size : MANIFEST_AT]:
        raise ArtifactError(f"its checksum does not match, {_ALTERED}")
    _require_shallow(text)
    try:
        manifest = typed(json.loads(text.decode()), dict, "the manifest")
    except ValueError as problem:
        raise Malformed(f"it is not JSON ({problem})") from None
    places = typed(manifest.pop("payloads", None), dict, "payloads")
    return Contents(manifest, _payloads(places, data[end:]))


def _payloads(places: Mapping[str, Any], data: memoryview) -> Payloads:
    spans = (
        ([natural(n, "a payload's place") for n in listed(place, "a payload", 2)], name)
        for name, place in places.items()
    )
    payloads, end = {}, 0
    for (offset, size), name in sorted(spans):
        if offset + size > len(data):
            raise Malformed(f"the payload {name:.12} is external: it lies outside the file")
        require(size, f"the payload {name:.12} is empty")
        require(offset == end + -end % _ALIGNMENT, f"the payload {name:.12} is out of its place")
        payloads[name] = data[offset:][:size]
        if any(data[end:offset]) or payload_name(payloads[name]) != name:
            raise ArtifactError(f"the checksum of a payload does not match, {_ALTERED}")
        end = offset + size
    require(end == len(data), "the file goes on after its payloads")
    return payloads


def payload_in(payloads: Payloads, name: Any) -> bytes | memoryview:
    if typed(name, str, "a payload's name") not in payloads:
        raise Malformed(f"the payload {name!r} is external: the file does not hold it")
    return payloads[name]


def _manifest_size(start: bytes, size: int) -> int:
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise ArtifactError("it is not a Tunewright artifact")
    if len(start) < MANIFEST_AT:
        raise ArtifactError(f"it is cut short, at {size} bytes")
    _, version, manifest_size, stated = HEADER.unpack_from(start)
    if version != VERSION:
        advice = "; upgrade Tunewright" if version > VERSION else ""
        raise ArtifactError(
            f"its format has version {version}, and this release reads version {VERSION}{advice}"
        )
    _require_within_limits(max(size, stated), manifest_size)
    if size < stated:
        raise ArtifactError(f"it is cut short, at {size} of {stated} bytes")
    if size > stated or MANIFEST_AT + manifest_size > size:
        raise ArtifactError("its header does not match its size, so it has been altered")
    return int(manifest_size)


def _require_within_limits(size: int, manifest_size: int) -> None:
    if size > MOST_BYTES:
        raise ArtifactError(f"it is larger than the limit of {MOST_BYTES >> 30} GiB")
    if manifest_size > MOST_MANIFEST_BYTES:
        raise ArtifactError(f"its manifest is past the limit of {MOST_MANIFEST_BYTES >> 20} MiB")


def _require_shallow(text: bytes) -> None:
    if nests_past(text.decode("latin-1"), MOST_NESTING):
        raise ArtifactError(f"its manifest is nested past the limit of {MOST_NESTING} levels")


def _checksum(header: bytes, manifest: bytes) -> bytes:
    return hashlib.sha256(header + manifest).digest()
