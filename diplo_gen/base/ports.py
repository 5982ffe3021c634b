"""Ports to listen on, and the settings of a gRPC connection."""

import socket

import grpc

from diplo_gen.base.errors import InputError

# By default gRPC shares a port that is in use, and the two servers split the clients.
EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(
    server: grpc.Server | grpc.aio.Server,
    host: str,
    port: int,
    credentials: grpc.ServerCredentials | None = None,
) -> int:
    """Returns the port, which is a free one if `port` is 0."""
    check_port(host, port)  # gRPC would log an error of its own, and raise one without the cause.
    address = host_and_port(host, port)
    try:
        if credentials is None:
            return server.add_insecure_port(address)
        return server.add_secure_port(address, credentials)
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
