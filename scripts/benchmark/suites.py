"""Test suites that others wrote, fetched when they are run."""

import base64
import json
import shutil
import socket
from collections import Counter
from typing import Any

from .rig import PEERS, Rig, output, spawn
from .servers import Proxy, free_port, wait_for

WSTEST = PEERS / "python2/bin/wstest"


def expected(case: dict[str, Any], packed: bytes) -> Any:
    def tagged(spelled: str) -> str:
        return base64.b64encode(bytes.fromhex(spelled.replace("-", ""))).decode()

    match case:
        case {"binary": data}:
            return {"$bin": tagged(data)}
        case {"ext": [kind, data]}:
            return {"$ext": [kind, tagged(data)]}
        case {"timestamp": _}:
            return {"$ext": [-1, tagged(packed[packed.index(0xFF) + 1 :].hex())]}
        case {"bignum": digits}:
            return int(digits)
    return next(value for kind, value in case.items() if kind != "msgpack")


def msgpack(rig: Rig) -> None:
    """Each vector of `msgpack-test-suite` is a request's body, and must be recorded as its value."""
    output("npm", "install", "--silent", "--prefix", rig.scratch, "msgpack-test-suite@1.0.0")
    suite = json.loads((rig.scratch / "node_modules/msgpack-test-suite/dist/msgpack-test-suite.json").read_text())
    cases = [case for group in suite.values() for case in group]
    vectors = [(case, bytes.fromhex(spelled.replace("-", ""))) for case in cases for spelled in case["msgpack"]]
    head = "POST http://127.0.0.1:{}/ HTTP/1.1\r\nContent-Type: application/msgpack\r\nContent-Length: {}\r\n\r\n"
    with (
        socket.create_server(("127.0.0.1", 0)) as origin,
        Proxy(rig, "shadowtap", 0) as proxy,
        wait_for(proxy.port) as client,
    ):
        client.sendall(b"".join(head.format(origin.getsockname()[1], len(body)).encode() + body for _, body in vectors))
        client.shutdown(socket.SHUT_WR)
        origin.accept()[0].makefile("rb").read()
    found = output(*rig.ours(proxy.stored), "search", "kind:request", "--jq", ".body").splitlines()
    for (case, packed), line in zip(vectors, found, strict=True):
        assert json.loads(line) == expected(case, packed), f"{packed.hex()} was read as {line}"
    print(f"\nmsgpack-test-suite: all {len(vectors)} vectors are read right")


def autobahn(rig: Rig) -> None:
    """Autobahn's cases against its own echo server must end the same way directly and through the proxy."""
    if not WSTEST.exists():
        output(
            shutil.which("micromamba") or "conda",
            "create",
            "-y",
            "-p",
            PEERS / "python2",
            "-c",
            "conda-forge",
            "python=2.7",
            "pip",
        )
        output(PEERS / "python2/bin/pip", "install", "autobahntestsuite==25.10.1")
    # That server refuses a `Host` with a port other than its own, so the proxy has the same port on another address.
    direct = free_port()
    servers = [
        {"agent": name, "url": f"ws://127.0.0.{host}:{direct}"} for name, host in (("direct", 1), ("proxied", 2))
    ]
    spec = rig.scratch / "autobahn.json"
    spec.write_text(json.dumps({"outdir": str(rig.out), "servers": servers, "cases": ["*"]}))
    echo = f"""
from autobahntestsuite.testee import TesteeServerFactory
from twisted.internet import reactor
reactor.listenTCP({direct}, TesteeServerFactory("ws://127.0.0.1:{direct}"), interface="127.0.0.1")
reactor.run()"""
    route = ["--route", f"127.0.0.2:{direct}=http://127.0.0.1:{direct}"]
    with spawn(WSTEST.with_name("python"), "-c", echo) as server, Proxy(rig, "shadowtap", direct, flags=route) as proxy:
        try:
            wait_for(direct).close()
            output(WSTEST, "-m", "fuzzingclient", "-s", spec)
        finally:
            server.kill()
    report = json.loads((rig.out / "index.json").read_text())
    outcomes = {
        agent: {
            case: (result["behavior"], result["behaviorClose"], result["remoteCloseCode"])
            for case, result in cases.items()
        }
        for agent, cases in report.items()
    }
    differing = {
        case: (outcome, outcomes["proxied"][case])
        for case, outcome in outcomes["direct"].items()
        if outcome != outcomes["proxied"][case]
    }
    assert not differing, differing
    verdicts = Counter(behaviour for behaviour, _, _ in outcomes["proxied"].values())
    print(
        f"\nAutobahn: {verdicts.total()} cases end the same both ways, {dict(verdicts)}; {rig.records(proxy.stored):,} records"
    )
