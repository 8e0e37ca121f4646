"""An addon for mitmdump that does what `keyed.toml` and `scripted.toml` in `benches/load/profiles` make shadowtap do.

It learns each player's key, checks both signatures, and decrypts and parses both bodies. It stores nothing more than
`-w` does. A call that it cannot read gets the status 500, which stops the benchmark.
"""

import base64
import hmac
import importlib
import json
import struct
from typing import Any

# Only mitmproxy's own environment has this package, so a type checker could not follow an import.
ciphers = importlib.import_module("cryptography.hazmat.primitives.ciphers")

SECRET = b"harbour-lights-7"
ROW = struct.Struct("<IHB")

keys: dict[str, bytes] = {}


def unpack(plaintext: bytes) -> Any:
    rows, start = [], 0
    while start < len(plaintext):
        card_id, number, length = ROW.unpack_from(plaintext, start)
        start += ROW.size + length
        rows.append({"card_id": card_id, "number": number, "title": plaintext[start - length : start].decode()})
    return {"rows": rows}


def decode(message: Any, key: bytes, is_packed: bool) -> Any:
    if hmac.digest(SECRET, message.content, "sha256").hex() != message.headers["X-Code"]:
        raise ValueError("the signature is wrong")
    decryptor = ciphers.Cipher(ciphers.algorithms.AES(key), ciphers.modes.CBC(bytes(16))).decryptor()
    padded = decryptor.update(base64.b64decode(message.content)) + decryptor.finalize()
    plaintext = padded[: -padded[-1]]
    return unpack(plaintext) if is_packed else json.loads(plaintext)


def response(flow: Any) -> None:
    status, flow.response.status_code = flow.response.status_code, 500
    player, path = flow.request.headers["X-Player"], flow.request.path
    if path.endswith("/login"):
        keys[player] = json.loads(flow.response.content)["session_key"].encode()
    else:
        for message in (flow.request, flow.response):
            assert decode(message, keys[player], path.startswith("/scripted/"))["rows"]
    flow.response.status_code = status
