"""Certificates for tests, made with the openssl command."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _make(stem: Path, subject: str, *options: object) -> Identity:
    made = Identity(stem.with_suffix(".pem"), stem.with_suffix(".key"))
    command = [
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-noenc", "-subj", subject, "-out", made.cert, "-keyout", made.key, *options),
    ]
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return made


class Authority:
    """A certificate authority, which keeps its files in a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own = _make(folder / "authority", f"/CN={folder.name}")

    def issue(
        self, name: str, names: str = "DNS:localhost,IP:127.0.0.1", subject: str = ""
    ) -> Identity:
        """Writes NAME.pem and NAME.key, by default with NAME as the common name."""
        return _make(
            self.folder / name,
            subject or f"/CN={name}",
            *("-CA", self.own.cert, "-CAkey", self.own.key),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"),
        )

    def client_context(self, identity: Identity | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.own.cert)
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        return context
