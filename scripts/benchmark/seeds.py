"""The inputs that fuzzing starts from. They are small, since a fuzzer learns little from a large one."""

import json
from collections.abc import Iterator
from pathlib import Path

from .commands import write_saz
from .messages import (
    CONTINUATION,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    OK_FIELDS,
    POST_FIELDS,
    RST_STREAM,
    SERVER_PREFACE,
    http2_body,
    http2_frame,
    http2_head,
    response,
)
from .rig import MITMDUMP, PROFILES, ROOT, Argument, Rig, output, timed

#: In a connection, `~~` parts the turns, the client's first.
CALL = (
    b"POST /star HTTP/1.1\r\nSID: 1\r\nPARAM: 1\r\nContent-Length: 7\r\n\r\ndata={}~~"
    b"HTTP/1.1 200 OK\r\nContent-Encoding: identity\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"
)
STREAMS = [
    CALL,
    (
        b"GET /?EIO=4 HTTP/1.1\r\nUpgrade: websocket\r\n\r\n~~"
        b'HTTP/1.1 101 OK\r\n\r\n\x81\x0c451-1["msg"]\x82\x02\x04\xa0~~\x81\x06431[1]'
    ),
    (
        b"GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n~~"
        b"HTTP/1.1 101 OK\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n\xc1\x04\xab\xae\x05\x00"
    ),
    b'POST /?EIO=3&transport=polling HTTP/1.1\r\nContent-Length: 9\r\n\r\n7:42["a"]',
    (
        b"POST /a.B/C HTTP/1.1\r\nContent-Type: application/grpc-web-text\r\nContent-Length: 12\r\n\r\nAAAAAAIIAQ==~~"
        b"HTTP/1.1 200 OK\r\nContent-Type: application/grpc-web\r\n\r\n\0\0\0\0\2\x08\1\x80\0\0\0\x0fgrpc-status:0\r\n"
    ),
    b"GET / HTTP/1.1\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n~~HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n"
    + SERVER_PREFACE
    + http2_head(1, OK_FIELDS, flags=END_STREAM),
    b"\x27\x74\0\0\x04\0\0abcd~~\x4e\x84\0\0\x04\0\0\0\0\0\0",
]
#: For any profile: a call, a call with a signature, and frames with lengths of each byte order or with a delimiter.
PROFILE_TRAFFIC = [
    CALL,
    b"POST /login HTTP/1.1\r\nX-Player: 1\r\nX-Code: 0\r\nContent-Length: 2\r\n\r\n{}~~"
    + response(b'{"session_key":"0123456789abcdef"}'),
    b"~~\4\0\0\0seed~~\6\0\0\0frame\0",
    b"\0\0\0\2\0\7{}~~\1\0\4\0\0\5\1\2\x08\1",
]
CHARLES_ENTRY = {
    "method": "POST", "protocolVersion": "HTTP/1.1", "scheme": "https", "host": "game.test", "actualPort": 8443,
    "path": "/a", "query": "b=1", "webSocket": False, "times": {"start": "2026-06-07T12:00:00.000+02:00"},
    "request": {"header": {"headers": [{"name": "Content-Type", "value": "application/json"}]}, "body": {"text": "{}"}},
    "response": {"status": 200, "header": {"firstLine": "HTTP/1.1 200 OK"}, "body": {"encoded": "AAE=", "encoding": "base64"}},
}  # fmt: skip
PROTO = (
    b"syntax = 'proto2'; enum E { Z = 0; } message A { optional A a = 1; map<int32, E> m = 2; repeated sint32 r = 3;"
    b"optional group G = 4 { optional bytes b = 1; } }\0\x0a\2\x18\1\x12\4\x08\1\x10\0\x1a\1\3\x23\x0a\0\x24"
)
TYPED = ['(name:na* or ..b>=5) not /x+/ ~b "進化" => delay 1s', "127.0.0.1:80=tcp://[::1]:9", "2027-01-02T03:04:05Z"]
SAVED = [
    "listen = ['8080']\nno-follow = true\nrule = ['name:a => drop']\nresolve = 'a.test=[::1]:1'\n",
    "Card ID;Name\r\n7;Knight\r\n",
    '{"cards": [{"card_id": "7", "card_name": "Knight"}], "8": "Knave"}',
    f"# keys\nsupercell.server_secret = '0x{'1f' * 32}'\n",
    "127.0.0.1 game.test # shadowtap\r\n",
]
TEXTS = [
    ("text/html", '<form><input name="token" value="a1b2c3d4e5f6"><a href="/?password=x&amp;id=%31">'),
    ("text/xml", "<login><token kind='a'>a1b2c3d4e5f6</token></login>"),
    ("text/plain", 'Bearer a1b2c3d4e5f6 from 10.0.0.1, me@game.test {"udid":"'),
]


def http2_connections() -> Iterator[bytes]:
    """Each from just after the client's preface."""
    grpc, message = b"application/grpc", b"\0\0\0\0\2\x08\1"
    trailers = http2_frame(HEADERS, END_HEADERS | END_STREAM, 1, b"\x40\x0bgrpc-status\x015")
    reply = SERVER_PREFACE + http2_head(1, OK_FIELDS, grpc) + http2_body(1, message * 2, flags=0) + trailers
    yield http2_head(1, POST_FIELDS, grpc) + http2_body(1, message) + b"~~" + reply

    padded_with_priority = http2_frame(HEADERS, 0x28, 1, b"\1" + bytes(5) + POST_FIELDS + b"\0")
    request = padded_with_priority + http2_frame(CONTINUATION, END_HEADERS, 1, b"\x40\1a\x81\x1f\xbe")
    push_promise = http2_frame(5, END_HEADERS, 1, b"\0\0\0\2" + POST_FIELDS)
    reset_and_goaway = http2_frame(RST_STREAM, 0, 1, b"\0\0\0\2") + http2_frame(7, 0, 0, b"\0\0\0\1\0\0\0\1why")
    pushed = http2_head(2, OK_FIELDS) + http2_body(2, b"{}")
    yield request + http2_body(1, b"{}") + b"~~" + SERVER_PREFACE + push_promise + pushed + reset_and_goaway

    connect = http2_head(1, b"\x02\x07CONNECT\0\x09:protocol\x09websocket" + POST_FIELDS[1:])
    yield connect + b"~~" + SERVER_PREFACE + http2_head(1, OK_FIELDS) + http2_body(1, b'\x81\x0742["a"]')


def of(rig: Rig) -> Iterator[tuple[str, bytes]]:
    """Each with its corpus, whose name starts with its target's."""
    demo = rig.scratch / "demo"
    output(*rig.ours(demo), "demo", "--headless", "--quiet")

    def export(store: Path, form: str, query: str, *flags: Argument) -> Path:
        timed(*rig.ours(store), "export", query, "--format", form, "--out", rig.scratch / form, "--force", *flags)
        return rig.scratch / form

    for first in (1, 23, 27, 62, 100, 130):
        few, more = (f"id:>={first} id:<{first + count}" for count in (4, 40))
        har = export(demo, "har", few)
        yield "import-har", har.read_bytes()
        timed(MITMDUMP, "-qnr", har, "--set", f"confdir={rig.scratch}/mitmdump", "-w", rig.scratch / "flows")
        yield "import-flows", (rig.scratch / "flows").read_bytes()
        write_saz(har, rig.scratch / "saz")
        yield "import-saz", (rig.scratch / "saz").read_bytes()
        yield "bodies", export(demo, "ndjson", few, "--keep-secrets").read_bytes()
        yield "bodies", export(demo, "openverse-tsv", more).read_bytes()
        yield from (("bodies", file.read_bytes()) for file in export(demo, "svsim", more).rglob("*.ndjson"))
        fixtures = export(demo, "fixtures", few)
        manifest = json.loads((fixtures / "manifest.json").read_text())
        for listed in manifest["files"]:
            alone = json.dumps(manifest | {"files": [listed | {"path": "1.json"}]})
            yield "fixtures", alone.encode() + b"\0" + (fixtures / listed["path"]).read_bytes()

    for flavour in ("usual", "tiny", "supercell", "galaxy-life", "triton", "http2", "grpc", "protobuf", "amf"):
        output(rig.load, "pcap", rig.scratch / "pcap", flavour, 4)
        yield "import-pcap", (rig.scratch / "pcap").read_bytes()
        store = rig.made_up(flavour, 4)
        yield "bodies", export(store, "ndjson", "", "--keep-secrets").read_bytes()
        yield from (("store", file.read_bytes()) for file in store.glob("sessions/*/*.blocks"))
    yield "bodies", export(rig.made_up("battles", 1), "ndjson", "id:<40", "--keep-secrets").read_bytes()
    for kind, text in TEXTS:
        answer = {"status": 200, "content": {"mimeType": kind, "text": text}}
        entry = {"request": {"method": "GET", "url": "http://game.test/?token=a1b2c3d4e5f6"}, "response": answer}
        yield "bodies", json.dumps({"log": {"entries": [entry]}}).encode()
    for profile in ROOT.glob("src/games/*/profile.toml"):
        yield "profile", profile.read_bytes().replace(b'\nname = "', b'\nname = "own-', 1) + b"\0" + CALL
    for profile in [*ROOT.glob("examples/profiles/*.toml"), *PROFILES.glob("*.toml")]:
        yield from (("profile", profile.read_bytes() + b"\0" + traffic) for traffic in PROFILE_TRAFFIC)
    yield "import-charles", json.dumps([CHARLES_ENTRY]).encode()
    yield from (
        ("proto", file.read_bytes()) for file in ROOT.glob("tests/data/layers/*") if file.suffix in (".proto", ".binpb")
    )
    yield "proto", PROTO
    yield from (("payload", seed) for seed in (b'{"a":[1e3,"\\u9032"]}', b"\x82\xa1a\xc4\x01b\x01\xc0", b"\x05\x01\0"))
    yield from (("layers", file.read_bytes()) for file in ROOT.glob("tests/data/layers/*.bin"))
    yield from (("layers", file.read_bytes()) for file in ROOT.glob("tests/data/layers/*.bz2"))
    yield "layers", b"\x04\x22\x4d\x18\x60\x40\x82\x04\0\0\x80seed\0\0\0\0"
    yield from (("layers", seed) for seed in (b"<a b='&lt;'>c<d/><!--e--></a>", b"--B\r\nA: b\r\n\r\nc\r\n--B--"))
    yield from (("stream", seed) for seed in STREAMS)
    yield from (("http2", seed) for seed in http2_connections())
    yield from (("typed", seed.encode()) for seed in TYPED)
    yield from (("saved", seed.encode()) for seed in SAVED)
