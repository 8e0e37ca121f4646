"""Traffic that is meant to exhaust the proxy. Each case is what a client sends and what its server sends."""

import gzip
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from .messages import (
    CLIENT_PREFACE,
    CONTINUATION,
    END_STREAM,
    GET,
    HEADERS,
    OK_FIELDS,
    PING,
    POST_FIELDS,
    RST_STREAM,
    SERVER_PREFACE,
    SWITCH,
    UPGRADE,
    http2_body,
    http2_frame,
    http2_head,
    response,
    varint,
    websocket_frame,
)

Traffic = tuple[bytes, bytes]

MIB = 1 << 20
GRPC = b"application/grpc"
SOCKET_IO_OPENING = SWITCH + websocket_frame(0x81, b'0{"sid":"s"}')
RESETS, SCRIPT_CALLS, EMPTY_FRAMES = 200_000, 50, 1_000_000

XML_PROFILE = (
    "name = 'hostile'\nhosts = ['localhost', '127.0.0.1']\nrequest.layers = ['xml']\nresponse.layers = ['xml']"
)
TCP_PROFILE = "name = 'hostile'\ntcp.{}\nrequest.layers = ['json']\nresponse.layers = ['json']"
LENGTH_PROFILE = TCP_PROFILE.format("header = ['length:u32be']")


@dataclass
class Case:
    title: str
    traffic: Callable[[], Traffic]
    #: The text of a profile to capture with.
    profile: str | None = None
    #: A query, and how many records of a watched connection must match it.
    stored: tuple[str, int] | None = None


def download(body: bytes, media_type: bytes) -> Traffic:
    return GET, response(body, b"Content-Type: %b\r\n" % media_type)


def websocket_bomb() -> Traffic:
    deflater = zlib.compressobj(wbits=-15)
    bomb = deflater.compress(bytes(1 << 30)) + deflater.flush(zlib.Z_SYNC_FLUSH)[:-4]
    return UPGRADE, SWITCH + websocket_frame(0xC2, bomb)


def unacknowledged_events() -> Traffic:
    events = (websocket_frame(0x81, b'42%d["e"]' % number) for number in range(1_000_000))
    return UPGRADE, SOCKET_IO_OPENING + b"".join(events)


def missing_attachments() -> Traffic:
    packet = websocket_frame(0x81, b'451000000000-["e"]')
    return UPGRADE, SOCKET_IO_OPENING + packet + websocket_frame(0x82, b"\4") * 100_000


def streams(count: int) -> range:
    return range(1, 2 * count, 2)


def upload(*frames: bytes) -> Traffic:
    return CLIENT_PREFACE + b"".join(frames), SERVER_PREFACE


def hpack_bomb(references: int, requests: int) -> Traffic:
    """A header of 4,000 bytes goes into the table, and each later request names it that often, in one byte each."""
    entry = b"\x40\x01x\x7f" + varint(4000 - 0x7F) + b"x" * 4000
    first, *later = streams(requests + 1)
    heads = (http2_head(stream, POST_FIELDS + b"\xbe" * references, flags=END_STREAM) for stream in later)
    return upload(http2_head(first, POST_FIELDS + entry, flags=END_STREAM), *heads)


def continuations(payload: bytes, count: int) -> Traffic:
    return upload(http2_frame(HEADERS, 0, 1, POST_FIELDS), http2_frame(CONTINUATION, 0, 1, payload) * count)


def rapid_resets() -> Traffic:
    def call(stream: int) -> bytes:
        return http2_head(stream, POST_FIELDS, flags=END_STREAM) + http2_frame(RST_STREAM, 0, stream, b"\0\0\0\x08")

    return upload(*map(call, streams(RESETS)))


def unfinished_streams(count: int, size: int) -> Traffic:
    heads = (http2_head(stream, POST_FIELDS) for stream in streams(count))
    return upload(*heads, *(http2_body(stream, b"1" * size, flags=0) for stream in streams(count)))


def grpc_reply(body: bytes, fields: bytes = b"") -> Traffic:
    """A reply that never ends."""
    call = http2_head(1, POST_FIELDS, GRPC) + http2_body(1, b"\0\0\0\0\x02\x08\x01")
    return CLIENT_PREFACE + call, SERVER_PREFACE + http2_head(1, OK_FIELDS + fields, GRPC) + http2_body(1, body, 0)


def grpc_bomb() -> Traffic:
    bomb = gzip.compress(bytes(1 << 30), 6)
    return grpc_reply(b"\1" + len(bomb).to_bytes(4) + bomb, b"\0\x0dgrpc-encoding\x04gzip")


def nested_protobuf(depth: int) -> Traffic:
    heads, size = [], 0
    for _ in range(depth):
        heads.append(b"\x0a" + varint(size))
        size += len(heads[-1])
    return download(b"".join(reversed(heads)), b"application/x-protobuf")


def amf(value: bytes) -> Traffic:
    return download(b"\0\3\0\0\0\1\0\1a\0\1b\xff\xff\xff\xff" + value, b"application/x-amf")


def amf_references() -> Traffic:
    """Each of 60 arrays holds the one before it twice, by reference."""
    doubled = (b"\x0a\0\0\0\2" + (b"\x07" + number.to_bytes(2)) * 2 for number in range(1, 60))
    return amf(b"\x0a\0\0\0\x3c" + b"\x0a\0\0\0\1\x05" + b"".join(doubled))


def xml_entities() -> Traffic:
    entities = (b'<!ENTITY e%d "%b">' % (level, b"&e%d;" % (level - 1) * 10) for level in range(1, 10))
    return download(b'<!DOCTYPE a [<!ENTITY e0 "x">%b]><a>&e9;</a>' % b"".join(entities), b"text/xml")


def script_case(title: str, code: str) -> Case:
    script = f"return {{ own = {{ decode = function(bytes, message) {code} end, encode = tostring }} }}"
    profile = f"name = 'hostile'\nscript = '''{script}'''\nrequest.layers = ['text']\nresponse.layers = ['script']"
    return Case(
        title,
        lambda: (GET * SCRIPT_CALLS, response(b"a" * 100) * SCRIPT_CALLS),
        "hosts = ['localhost', '127.0.0.1']\n" + profile,
        ("kind:response is:undecoded", SCRIPT_CALLS),
    )


CASES = [
    Case("gzip of 1 GiB", lambda: (GET, response(gzip.compress(bytes(1 << 30), 6), b"Content-Encoding: gzip\r\n"))),
    Case("permessage-deflate of 1 GiB", websocket_bomb),
    Case(
        "A `Content-Length` of 9 GB",
        lambda: (GET, b"HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n" + bytes(MIB)),
    ),
    Case(
        "A frame that promises 2^62 bytes, and sends 200 MiB",
        lambda: (UPGRADE, SWITCH + websocket_frame(0x82, bytes(200 * MIB), 1 << 62)),
    ),
    Case("A msgpack array that promises 2^32 items", lambda: download(b"\xdd\xff\xff\xff\xff", b"application/msgpack")),
    Case("JSON nested 5,000,000 deep", lambda: download(b"[" * 5_000_000 + b"]" * 5_000_000, b"application/json")),
    Case("A head of 100 MiB", lambda: (GET, b"HTTP/1.1 200 OK\r\nX: " + b"x" * (100 * MIB))),
    Case("1,000,000 requests with no answer", lambda: (GET * 1_000_000, b"")),
    Case("A packet that promises 10^9 attachments", missing_attachments),
    Case("1,000,000 events that get no ack", unacknowledged_events),
    Case("HTTP/2: an HPACK bomb of 64 MB in each of 1,000 heads", lambda: hpack_bomb(16_000, 1000)),
    Case("HTTP/2: an HPACK bomb of 240 KB in each of 100,000 heads", lambda: hpack_bomb(60, 100_000)),
    Case("HTTP/2: 100 MiB of `CONTINUATION`", lambda: continuations(b"\0\1x\x7c".ljust(128, b"x") * 128, 6400)),
    Case("HTTP/2: 5,000,000 empty `CONTINUATION` frames", lambda: continuations(b"", 5_000_000)),
    Case("HTTP/2: 1,000,000 pings", lambda: upload(http2_frame(PING, 0, 0, bytes(8)) * 1_000_000)),
    Case(f"HTTP/2: {RESETS:,} rapid resets", rapid_resets, stored=("kind:request not afterwards", RESETS)),
    Case("HTTP/2: 100,000 streams that never end", lambda: unfinished_streams(100_000, 1)),
    Case(
        "HTTP/2: 100 streams of 4 MiB that never end",
        lambda: unfinished_streams(100, 4 * MIB),
        stored=("kind:request size:>4000000", 100),
    ),
    Case(
        "gRPC: a message that promises 4 GiB, and sends 200 MiB",
        lambda: grpc_reply(b"\0\xff\xff\xff\xff" + bytes(200 * MIB)),
    ),
    Case(
        "gRPC: a stream of 500,000 empty messages",
        lambda: grpc_reply(bytes(5) * 500_000),
        stored=("kind:message dir:down", 500_000),
    ),
    Case("gRPC: gzip of 1 GiB", grpc_bomb),
    script_case("Lua: an endless loop", "while true do pcall(function() while true do end end) end"),
    script_case("Lua: an endless pattern", 'return bytes:find(("a*"):rep(30) .. "b")'),
    script_case(
        "Lua: a script that takes all memory", "local all = {} for i = 1, 1e9 do all[i] = bytes:rep(1e4) .. i end"
    ),
    script_case(
        "Lua: a result of 2^60 shared tables", "local all = {} for _ = 1, 60 do all = { all, all } end return all"
    ),
    Case(
        "TCP: a frame that promises 4 GiB, and sends 200 MiB",
        lambda: (b"\0\0\0\2{}", b"\xff\xff\xff\xf0" + bytes(200 * MIB)),
        LENGTH_PROFILE,
    ),
    Case(
        "TCP: a length below zero",
        lambda: (b"\0\0\0\6{}", bytes(10 * MIB)),
        "tcp.adjust = -4\n" + LENGTH_PROFILE,
    ),
    Case(
        "TCP: 200 MiB with no delimiter",
        lambda: (b"\t{}\0", b"x" * (200 * MIB)),
        TCP_PROFILE.format("delimiter = 'hex:00'"),
    ),
    Case(
        f"TCP: {EMPTY_FRAMES:,} empty frames",
        lambda: (b"\0\0\0\2{}", bytes(4) * EMPTY_FRAMES),
        LENGTH_PROFILE,
        ("protocol:hostile dir:down", EMPTY_FRAMES),
    ),
    Case("protobuf nested 1,000,000 deep", lambda: nested_protobuf(1_000_000)),
    Case(
        "protobuf groups nested 5,000,000 deep",
        lambda: download(b"\x0b" * 5_000_000 + b"\x0c" * 5_000_000, b"application/x-protobuf"),
    ),
    Case(
        "protobuf of 7,000,000 fields",
        lambda: download((b"\x0a" + varint(2_000_000) + b"\x08\x01" * 1_000_000) * 7, b"application/x-protobuf"),
    ),
    Case("AMF nested 2,000,000 deep", lambda: amf(b"\x0a\0\0\0\1" * 2_000_000 + b"\x05")),
    Case("AMF of 15,000,000 values", lambda: amf(b"\x0a" + (15_000_000).to_bytes(4) + b"\x05" * 15_000_000)),
    Case("AMF whose references make 2^60 values", amf_references),
    Case(
        "XML nested 2,000,000 deep",
        lambda: download(b"<a>" * 2_000_000 + b"</a>" * 2_000_000, b"text/xml"),
        XML_PROFILE,
    ),
    Case(
        "XML of 2,000,000 elements", lambda: download(b"<a>" + b"<b/>" * 2_000_000 + b"</a>", b"text/xml"), XML_PROFILE
    ),
    Case("XML whose entities make 10^9 letters", xml_entities, XML_PROFILE),
]
