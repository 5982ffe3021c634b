"""How a client reaches a server: with TLS or without, and whether its token may go that way."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grpc

from diplo_gen.base.access import (
    INSECURE_VARIABLE,
    KSERVE_PREFIX,
    KSERVE_TLS_PREFIX,
    TLS_CA_VARIABLE,
    TLS_PREFIX,
    is_loopback,
    is_network_private,
)
from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text

Metadata = tuple[tuple[str, str], ...]


class PrivateAddress(str):
    """HOST:PORT of a server with a secret of its own. A pickle has the secret, and text never."""

    secret = ""


def is_kserve_address(address: str) -> bool:
    return address.startswith((KSERVE_PREFIX, KSERVE_TLS_PREFIX))


class Route:
    """TLS is used if there is a `tls_ca`, or if the address starts with a prefix for TLS."""

    def __init__(self, address: str, tls_ca: str | os.PathLike[str] | None = None) -> None:
        self._tls_prefix = KSERVE_TLS_PREFIX if is_kserve_address(address) else TLS_PREFIX
        self._target = address.removeprefix(self._tls_prefix).removeprefix(KSERVE_PREFIX)
        self._credentials = None
        if tls_ca is not None or address.startswith(self._tls_prefix):
            file = tls_ca or os.environ.get(TLS_CA_VARIABLE)
            trusted = read_small_text(Path(file)).encode() if file else None  # or the public ones
            self._credentials = grpc.ssl_channel_credentials(trusted)

    def open(self, options: Sequence[tuple[str, Any]]) -> grpc.Channel:
        if self._credentials is None:
            return grpc.insecure_channel(self._target, options)
        return grpc.secure_channel(self._target, self._credentials, options)

    def open_async(self, options: Sequence[tuple[str, Any]]) -> grpc.aio.Channel:
        if self._credentials is None:
            return grpc.aio.insecure_channel(self._target, options)
        return grpc.aio.secure_channel(self._target, self._credentials, options)

    def authorization(self, token: str | None, insecure: bool = False) -> Metadata:
        """Raises InputError if others on the network could read the token."""
        if not token:
            return ()
        host = self._target.rpartition(":")[0].strip("[]")
        is_here = is_loopback(host) or host in ("0.0.0.0", "::")  # as a server here prints it
        if not (is_here or self._credentials or insecure or is_network_private()):
            raise InputError(
                f"the token would travel to {self._target} in the clear: use TLS, as "
                f"{self._tls_prefix}{self._target} with --tls-ca or {TLS_CA_VARIABLE}, or say that "
                f"the network is private with --insecure or {INSECURE_VARIABLE}=1"
            )
        return (("authorization", f"Bearer {token}"),)
