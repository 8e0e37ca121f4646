"""The origins and the proxies, each as a running process."""

import json
import random
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from .rig import MITMDUMP, PROXELAR, Argument, Rig, Usage, reap, remove, spawn

Name = Literal["shadowtap", "proxelar", "mitmdump", "nginx"]

DOWNLOAD = 500_000_000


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
def web_origin(rig: Rig) -> Iterator[tuple[int, int]]:
    """nginx, on a TLS port and a plain one. `/api` gives 4 KB of JSON, and `/large` 500 MB of noise."""
    root, secure, plain = rig.scratch / "www", free_port(), free_port()
    root.mkdir(exist_ok=True)
    (root / "api").write_text(json_of(4096))
    with (root / "large").open("wb") as large:
        for _ in range(DOWNLOAD // 10**6):
            large.write(random.randbytes(10**6))
    server = (
        f"listen 127.0.0.1:{secure} ssl; listen 127.0.0.1:{plain}; root {root}; open_file_cache max=9;"
        "default_type application/octet-stream; location /api { default_type application/json; error_page 405 =200 $uri; }"
    )
    with spawn(*nginx(rig, "origin", server)) as process:
        try:
            wait_for(secure).close()
            yield secure, plain
        finally:
            process.terminate()


@contextmanager
def game_origin(rig: Rig) -> Iterator[int]:
    with spawn(rig.load, "origin", rig.certificate, rig.key, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield int(process.stdout.readline())
        finally:
            process.kill()


class Proxy:
    """With its default settings. nginx is a reverse proxy for `origin`; the others take CONNECT."""

    def __init__(self, rig: Rig, name: Name, origin: int, store: Path | None = None, flags: Sequence[str] = ()) -> None:
        self.name, self.port, self.origin = name, free_port(), origin
        self.stored = store or rig.scratch / f"stored-by-{name}"
        if not store:
            remove(self.stored)
        home = rig.scratch / name
        command: list[Argument]
        match name:
            case "shadowtap":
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
                server = (
                    f"listen 127.0.0.1:{self.port} ssl; location / {{ proxy_pass https://origin; proxy_buffering off;"
                    'proxy_http_version 1.1; proxy_set_header Connection ""; }'
                )
                command = nginx(
                    rig, "reverse", server, f"upstream origin {{ server 127.0.0.1:{origin}; keepalive 64; }}"
                )
        self.started = time.perf_counter()
        self.process = spawn(*command, *flags)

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
