"""Who may talk to the server: the shared token, and TLS."""

import hmac
import ipaddress
import os
import ssl
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text

TOKEN_VARIABLE = "DIPLO_GEN_TOKEN"
TOKEN_FILE_VARIABLE = "DIPLO_GEN_TOKEN_FILE"
TLS_CA_VARIABLE = "DIPLO_GEN_TLS_CA"
INSECURE_VARIABLE = "DIPLO_GEN_INSECURE"
TLS_PREFIX = "tls://"  # of an address
# A model server of the Open Inference Protocol has one of these, in place of none or that.
KSERVE_PREFIX, KSERVE_TLS_PREFIX = "kserve://", "kserve+tls://"
WRONG_TOKEN = f"the token is missing or wrong; set {TOKEN_VARIABLE} to the server's"
MAX_MESSAGE_BYTES = 16 << 20


def find_token(token_file: Path | None = None) -> str | None:
    """From the file given, else from the environment."""
    if token_file is None and (token := os.environ.get(TOKEN_VARIABLE)):
        return checked_token(token, TOKEN_VARIABLE)
    if path := token_file or os.environ.get(TOKEN_FILE_VARIABLE):
        return checked_token(read_small_text(Path(path)), str(path))
    return None


def checked_token(text: str, source: str) -> str:
    token = text.strip()
    if not (token and token.isascii() and token.isprintable() and len(token) <= 1000):
        raise InputError(f"the token in {source} should be one line of 1 to 1,000 ASCII characters")
    return token


def is_network_private() -> bool:
    """Whether the user has said so."""
    text = os.environ.get(INSECURE_VARIABLE, "").strip().lower()
    if text not in ("", "0", "false", "1", "true"):
        raise InputError(f"{INSECURE_VARIABLE} should be 1 or 0, not {text!r:.40}")
    return text in ("1", "true")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False  # The network is private.
    may_lack_token: bool = False  # beyond loopback too

    @property
    def scheme(self) -> str:
        return "https" if self.tls_cert else "http"

    def __post_init__(self) -> None:
        is_exposed = not is_loopback(self.host)
        if is_exposed and self.token is None and not self.may_lack_token:
            raise InputError(
                f"listening on {self.host!r} needs a shared token: set {TOKEN_VARIABLE}, or give "
                "--token-file. It also needs TLS, or --insecure on a private network"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        if is_exposed and not (self.tls_cert or self.insecure):
            raise InputError(
                f"listening on {self.host!r} needs TLS: give --tls-cert and --tls-key, or say with "
                "--insecure that the network is private"
            )
        self.ssl_context()

    def to_json(self) -> dict[str, Any]:
        """For a child process. It has the token."""
        return {key: str(it) if isinstance(it, Path) else it for key, it in asdict(self).items()}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        files = {key: Path(fields[key]) for key in ("tls_cert", "tls_key") if fields[key]}
        return cls(**{**fields, **files})

    def admits(self, authorization: str | bytes | None) -> bool:
        if self.token is None:
            return True
        given = authorization.encode() if isinstance(authorization, str) else authorization or b""
        scheme, _, token = given.partition(b" ")
        return (
            hmac.compare_digest(token.strip(), self.token.encode()) and scheme.lower() == b"bearer"
        )

    def ssl_context(self) -> ssl.SSLContext | None:
        if self.tls_cert is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"cannot use {self.tls_cert} with {self.tls_key}: {reason}") from None
        return context
