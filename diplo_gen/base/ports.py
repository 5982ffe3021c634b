"""Ports to listen on, and the settings of a gRPC connection."""

import socket

import grpc

from diplo_gen.base.access import Access
from diplo_gen.base.errors import InputError

# By default gRPC shares a port that is in use, and the two servers split the clients.
EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)
CHANNEL_OPTIONS: tuple[tuple[str, int], ...] = (
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(server: grpc.Server | grpc.aio.Server, access: Access, port: int) -> int:
    """Returns the port, which is a free one if `port` is 0."""
    # gRPC would log an error of its own, and raise one without the cause.
    check_port(access.host, port)
    address = host_and_port(access.host, port)
    try:
        if not (access.tls_cert and access.tls_key):
            return server.add_insecure_port(address)
        pair = access.tls_key.read_bytes(), access.tls_cert.read_bytes()
        return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    except RuntimeError as error:
        raise InputError(f"cannot listen on {address}: {error}") from None


def check_port(host: str, port: int, advice: str = "") -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        address = host_and_port(host, port)
        raise InputError(f"cannot listen on {address}: {reason}{advice}") from None
