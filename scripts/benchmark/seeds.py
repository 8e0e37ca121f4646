"""The inputs that fuzzing starts from. They are small, since a fuzzer learns little from a large one."""

import json
from collections.abc import Iterator
from pathlib import Path

from .commands import write_saz
from .rig import MITMDUMP, ROOT, Argument, Rig, output, timed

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
    b"\x27\x74\0\0\x04\0\0abcd~~\x4e\x84\0\0\x04\0\0\0\0\0\0",
]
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

    for flavour in ("usual", "tiny", "supercell", "galaxy-life", "triton"):
        output(rig.load, "pcap", rig.scratch / "pcap", flavour, 4)
        yield "import-pcap", (rig.scratch / "pcap").read_bytes()
        store = rig.made_up(flavour, 4)
        yield "bodies", export(store, "ndjson", "", "--keep-secrets").read_bytes()
        yield from (("store", file.read_bytes()) for file in store.glob("sessions/*/*.blocks"))
    for kind, text in TEXTS:
        response = {"status": 200, "content": {"mimeType": kind, "text": text}}
        entry = {"request": {"method": "GET", "url": "http://game.test/?token=a1b2c3d4e5f6"}, "response": response}
        yield "bodies", json.dumps({"log": {"entries": [entry]}}).encode()
    for profile in ROOT.glob("src/games/*/profile.toml"):
        yield "profile", profile.read_bytes().replace(b'\nname = "', b'\nname = "own-', 1) + b"\0" + CALL
    for profile in ROOT.glob("examples/profiles/*.toml"):
        if b"\n[tcp]" in profile.read_bytes() or b"\nscript = " in profile.read_bytes():
            yield "profile", profile.read_bytes() + b"\0~~\4\0\0\0seed~~\6\0\0\0frame\0"
    yield from (("payload", seed) for seed in (b'{"a":[1e3,"\\u9032"]}', b"\x82\xa1a\xc4\x01b\x01\xc0", b"\x05\x01\0"))
    yield from (("layers", file.read_bytes()) for file in ROOT.glob("tests/data/layers/*.bin"))
    yield from (("layers", seed) for seed in (b"<a b='&lt;'>c<d/><!--e--></a>", b"--B\r\nA: b\r\n\r\nc\r\n--B--"))
    yield from (("stream", seed) for seed in STREAMS)
    grpc = b"\x5f\x10application/grpc"
    call = b"\0\0\x15\x01\x04\0\0\0\x01\x83\x86\x84" + grpc + b"\0\0\x07\0\x01\0\0\0\x01\0\0\0\0\x02\x08\x01"
    yield "http2", call + b"~~\0\0\0\x04\0\0\0\0\0\0\0\x13\x01\x05\0\0\0\x01\x88" + grpc
    yield from (("typed", seed.encode()) for seed in TYPED)
    yield from (("saved", seed.encode()) for seed in SAVED)
