"""Certificates for tests, made with the openssl command."""

import ssl
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _openssl(*words: object) -> None:
    subprocess.run(["openssl", *map(str, words)], check=True, capture_output=True)


def _make(stem: Path, subject: str, *options: object) -> Identity:
    made = Identity(stem.with_suffix(".pem"), stem.with_suffix(".key"))
    _openssl(
        *("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-noenc", "-subj", subject, "-out", made.cert, "-keyout", made.key, *options),
    )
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

    def issue_until(self, name: str, expiry: int) -> Identity:
        """Only `openssl ca` can end a certificate at a given second."""
        made = _make(self.folder / name, f"/CN={name}")
        index, config = (made.cert.with_suffix(suffix) for suffix in (".index", ".cnf"))
        index.write_text("")
        config.write_text(
            f"[own]\ndatabase = {index}\nrand_serial = yes\n[any]\ncommonName = supplied\n"
        )
        _openssl(
            *("ca", "-batch", "-config", config, "-name", "own", "-policy", "any", "-md", "sha256"),
            *("-cert", self.own.cert, "-keyfile", self.own.key, "-notext"),
            *("-enddate", time.strftime("%y%m%d%H%M%SZ", time.gmtime(expiry))),
            *("-ss_cert", made.cert, "-out", made.cert, "-outdir", self.folder),
        )
        return made

    def client_context(self, identity: Identity | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.own.cert)
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        return context
