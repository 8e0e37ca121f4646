"""The origins and the proxies, each as a running process."""

import json
import random
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

from .rig import MITMDUMP, PROXELAR, RELEASE, Argument, Rig, Usage, reap, remove, spawn

Name = Literal["shadowtap", "ed9adf0", "proxelar", "mitmdump", "nginx"]

DOWNLOAD_MB = 500

#: The kernel refuses the proxy more than this. It counts memory that was never touched too, such as threads' stacks.
MEMORY_CAP_MIB = 384

#: mimalloc reserves address space a gigabyte at a time, and a limit on data would count all of that.
SMALL_RESERVATIONS = "MIMALLOC_ARENA_RESERVE=32MiB"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_for(port: int) -> socket.socket:
    for _ in range(100_000):
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            time.sleep(0.0002)
    raise TimeoutError(f"nothing listens on {port}")


def json_of(size: int) -> str:
    rng, rows = random.Random(size), list[dict[str, object]]()
    while len(json.dumps(rows)) < size - 100:
        rows.append(
            {"card_id": rng.randrange(10**8, 14 * 10**7), "number": rng.randrange(4), "name": rng.randbytes(5).hex()}
        )
    text = json.dumps({"rows": rows, "pad": ""}, separators=(",", ":"))
    return text[:-2] + "x" * (size - len(text)) + text[-2:]


def grpc_message(size: int) -> bytes:
    """A list of cards in protobuf, of about that size, after gRPC's prefix."""
    rng, message = random.Random(size), b""
    while len(message) < size:
        card_id = bytes(0x80 | rng.randrange(128) for _ in range(3)) + b"\x30"
        row = b"\x08%b\x10%c\x1a\x0a%b" % (card_id, rng.randrange(4), rng.randbytes(5).hex().encode())
        message += b"\x0a%c%b" % (len(row), row)
    return b"\0" + len(message).to_bytes(4) + message


def capped(mib: int) -> list[Argument]:
    """Starts a command line under which the kernel refuses a process any writable memory past that, touched or not."""
    return ["env", SMALL_RESERVATIONS, "prlimit", f"--data={mib << 20}"]


def nginx(rig: Rig, name: str, server: str, upstream: str = "") -> list[Argument]:
    config = rig.scratch / f"{name}.conf"
    temporary = "".join(
        f"{kind}_temp_path {rig.scratch}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config.write_text(
        f"daemon off; master_process off; pid {config}.pid; events {{ worker_connections 4096; }}"
        f"http {{ access_log off; keepalive_requests 100000000; {temporary} {upstream} server {{ {server}"
        f"ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate {rig.certificate}; ssl_certificate_key {rig.key}; }} }}"
    )
    return ["nginx", "-e", "/dev/null", "-c", config]


@contextmanager
def web_origin(rig: Rig, http2: bool = False) -> Iterator[tuple[int, int]]:
    """nginx, on a TLS port and a plain one. `/api` gives 4 KB of JSON, and `/large` 500 MB of noise."""
    root, secure, plain = rig.scratch / "www", free_port(), free_port()
    root.mkdir(exist_ok=True)
    (root / "api").write_text(json_of(4096))
    with (root / "large").open("wb") as large:
        for _ in range(rig.scaled(DOWNLOAD_MB)):
            large.write(random.randbytes(10**6))
    server = (
        f"listen 127.0.0.1:{secure} ssl {'http2' if http2 else ''}; listen 127.0.0.1:{plain};"
        f"root {root}; open_file_cache max=9;"
        "default_type application/octet-stream; location /api { default_type application/json; error_page 405 =200 $uri; }"
    )
    with spawn(*nginx(rig, "origin", server)) as process:
        try:
            wait_for(secure).close()
            yield secure, plain
        finally:
            process.terminate()


@contextmanager
def load_origin(rig: Rig, kind: str, *answers: Path) -> Iterator[int]:
    with spawn(rig.load, kind, rig.certificate, rig.key, *answers, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline())
        finally:
            process.kill()


def game_origin(rig: Rig) -> AbstractContextManager[int]:
    return load_origin(rig, "origin")


def http2_origin(rig: Rig) -> AbstractContextManager[int]:
    """Answers with 4 KB: of protobuf to a gRPC call, and otherwise of JSON."""
    json_answer, grpc_answer = rig.scratch / "answer.json", rig.scratch / "answer.grpc"
    json_answer.write_text(json_of(4096))
    grpc_answer.write_bytes(grpc_message(4096))
    return load_origin(rig, "http2-origin", json_answer, grpc_answer)


class Proxy:
    """With its default settings. nginx is a reverse proxy for `origin`; the others take CONNECT."""

    def __init__(
        self,
        rig: Rig,
        name: Name,
        origin: int,
        store: Path | None = None,
        flags: Sequence[Argument] = (),
        http2: bool = False,
        cap_mib: int | None = None,
    ) -> None:
        self.name, self.port, self.origin = name, free_port(), origin
        self.is_ours = name in ("shadowtap", RELEASE)
        self.rig = rig = rig.released if name == RELEASE else rig
        self.stored = store or rig.scratch / f"stored-by-{name}"
        if not store:
            remove(self.stored)
        home = rig.scratch / name
        command: list[Argument]
        match name:
            case "shadowtap" | "ed9adf0":
                self.ca = rig.scratch / "certs/ca.pem"
                command = [
                    *rig.ours(self.stored),
                    "capture",
                    "--quiet",
                    "--listen",
                    self.port,
                    "--upstream-ca",
                    rig.origin_ca,
                ]
            case "proxelar":
                self.ca = home / "proxelar-ca.pem"
                command = [PROXELAR, "-i", "terminal", "-b", "127.0.0.1", "-p", self.port, "--ca-dir", home]
                command += ["--upstream-trust", f"ca-only:{rig.origin_ca}"]
            case "mitmdump":
                self.ca = home / "mitmproxy-ca-cert.pem"
                command = [MITMDUMP, "-q", "--listen-host", "127.0.0.1", "-p", self.port, "-w", self.stored]
                command += ["--set", f"confdir={home}", "--set", f"ssl_verify_upstream_trusted_ca={rig.origin_ca}"]
            case "nginx":
                self.ca = rig.origin_ca
                # Only nginx's gRPC module speaks HTTP/2 to a server, and it passes any request.
                forward = (
                    "http2; location / { grpc_pass grpcs://origin; }"
                    if http2
                    else "; location / { proxy_pass https://origin; proxy_buffering off; proxy_http_version 1.1;"
                    'proxy_set_header Connection ""; }'
                )
                upstream = (
                    f"upstream origin {{ server 127.0.0.1:{origin}; keepalive 64; keepalive_requests 100000000; }}"
                )
                command = nginx(rig, "reverse", f"listen 127.0.0.1:{self.port} ssl {forward}", upstream)
        self.started = time.perf_counter()
        self.process = spawn(*(capped(cap_mib) if cap_mib else []), *command, *flags)

    def __enter__(self) -> Self:
        wait_for(self.port).close()
        # On its first start, a proxy may listen before it has made its CA.
        for _ in range(300):
            time.sleep(0.1)
            if self.ca.exists():
                break
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.stop()

    def target(self, path: str) -> list[str]:
        """As curl and oha take it."""
        if self.name == "nginx":
            return [f"https://127.0.0.1:{self.port}{path}"]
        return ["-x", f"http://127.0.0.1:{self.port}", f"https://127.0.0.1:{self.origin}{path}"]

    def resident_kib(self, measure: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{measure}:")[1].split()[0])

    def cpu(self) -> float:
        """So far."""
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def stop(self) -> Usage:
        """The seconds are those that it took to store its backlog and exit."""
        asked = time.perf_counter()
        self.process.terminate()
        return reap(self.process, asked)

    def stop_and_watch(self, most_seconds: float) -> float:
        """Stops it, by force after that long, and returns its peak in MiB.

        `stop` gives a peak that is never below this script's own, which a child inherits.
        """
        peak, deadline = 0, time.perf_counter() + most_seconds
        while self.process.poll() is None:
            # A process that has just exited has no memory to report.
            with suppress(IndexError):
                was_asked, peak = peak > 0, self.resident_kib("VmHWM")
                if not was_asked:
                    self.process.terminate()
            if time.perf_counter() > deadline:
                self.process.kill()
            time.sleep(0.005)
        return peak / 1024


def tunnel(origin: socket.socket, proxy: Proxy) -> socket.socket:
    """A client's connection to that listener, through the proxy."""
    connection = socket.create_connection(("127.0.0.1", proxy.port))
    connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % origin.getsockname()[1])
    assert connection.recv(99).startswith(b"HTTP/1.1 200")
    return connection
