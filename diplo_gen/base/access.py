"""Who may talk to the server: the shared token, and TLS."""

import hmac
import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text

TOKEN_VARIABLE = "DIPLO_GEN_TOKEN"
TOKEN_FILE_VARIABLE = "DIPLO_GEN_TOKEN_FILE"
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

    @property
    def scheme(self) -> str:
        return "https" if self.tls_cert else "http"

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise InputError(
                f"listening on {self.host!r} needs a shared token: set {TOKEN_VARIABLE}, or give "
                "--token-file"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        self.ssl_context()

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
