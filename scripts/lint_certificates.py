"""Lints the CA, and the leaves that a running capture serves, against RFC 5280.

Usage: python scripts/lint_certificates.py target/debug/shadowtap
Needs `pip install pkilint`. Exits with 1 on any warning or error that is not in EXPECTED.
"""

import json
import os
import socket
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

NAME = "game.example.com"

# Each with why it is so on purpose.
EXPECTED = {
    "Extension 2.5.29.30 is not critical": "Unity's TLS library refuses critical name constraints",
    'Invalid domain name syntax: "localhost"': "the CA must be able to sign for it",
}


def leaf(port: int, host: str, kind: str, ca: Path) -> bytes:
    """The leaf that is served to a client that takes only this kind of key. OpenSSL verifies it strictly."""
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(f"ECDHE-{kind}-AES128-GCM-SHA256")
    with (
        socket.create_connection(("127.0.0.1", port), timeout=30) as plain,
        context.wrap_socket(plain, server_hostname=host) as tls,
    ):
        return tls.getpeercert(binary_form=True) or b""


def certificates(program: str, folder: Path) -> dict[str, Path]:
    ca = folder / "certs" / "ca.pem"
    found = {"CA": ca}
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        route = f"127.0.0.1:0=http://127.0.0.1:{upstream.getsockname()[1]}"
        places = ["--certs", "certs", "--store", "store", "--hosts-file", "hosts"]
        command = [program, "capture", "--quiet", "--route", route, "--intercept", NAME, *places]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as capture:
            try:
                listening = next(line for line in capture.stderr or [] if line.startswith("listening on"))
                for kind in ["RSA", "ECDSA"]:
                    for host in [NAME, "127.0.0.1"]:
                        path = found[f"{kind} leaf for {host}"] = folder / f"{kind}-{host}.der"
                        path.write_bytes(leaf(int(listening.rsplit(":", 1)[1]), host, kind, ca))
            finally:
                capture.terminate()
    return found


def findings(linter: str, *files: Path) -> Iterator[str]:
    command = [sys.executable, "-m", f"pkilint.bin.{linter}", "lint", "-s", "WARNING", "-f", "JSON", *map(str, files)]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    for result in report["results"]:
        yield from (finding["message"] or finding["code"] for finding in result["finding_descriptions"])


def main(program: str) -> int:
    unexpected = 0
    with tempfile.TemporaryDirectory() as folder:
        found = certificates(os.path.abspath(program), Path(folder))
        for title, path in found.items():
            messages = list(findings("lint_pkix_cert", path))
            messages += findings("lint_pkix_signer_signee_cert_chain", found["CA"], path)
            print(f"{title}: {len(messages)} found")
            for message in messages:
                print(f"  {message}: {EXPECTED.get(message, 'UNEXPECTED')}")
                unexpected += message not in EXPECTED
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
