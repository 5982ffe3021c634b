import os
import shutil
import socket
import ssl
import subprocess
import urllib.error

import pytest

from diplo_gen import GameStream, InputError, ReplayClient
from tests.commands import diplo_gen
from tests.server.servers import Server, flags_for


def test_the_token_is_checked_on_grpc_and_http_alike(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with Server(tmp_path / "run", token_file=tmp_path / "token") as server:
        for token in (None, "sesam"):
            with pytest.raises(InputError, match="token"), server.stream(token=token):
                pass
            with ReplayClient(server.address, token=token) as replay:
                for call in (replay.stats, lambda: replay.sample(1), lambda: replay.save(b"x")):
                    with pytest.raises(InputError, match="token"):
                        call()
            for route in ("/", "/status", "/metrics"):
                with pytest.raises(urllib.error.HTTPError, match="401"):
                    server.get(route, Authorization=f"Bearer {token}")
        assert server.get("/healthz") == "ok\n"
        assert "sesame" not in server.get("/status", Authorization="Bearer sesame")
        monkeypatch.setenv("DIPLO_GEN_TOKEN", "sesame")
        with server.stream() as stream:
            assert next(stream).offset == 1


def test_tls_covers_both_ports(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split(), "-out", cert, "-keyout", key], check=True)
    with Server(tmp_path / "run", tls_cert=cert, tls_key=key) as server:
        assert server.get("/healthz", ssl.create_default_context(cafile=cert)) == "ok\n"
        with server.stream(tls_ca=cert) as stream:
            assert next(stream).offset == 1
        with pytest.raises(InputError, match="cannot reach"), server.stream(connect_timeout=0.5):
            pass


def test_it_listens_on_loopback_and_shares_neither_ports_nor_folder(tmp_path):
    with Server(tmp_path / "a") as server:
        hosts = {own.laddr.ip for own in server.process.net_connections() if own.status == "LISTEN"}
        assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1"}
        for folder, flags, named in [
            ("b", {"port": server.port}, "already in use (see --port)"),
            ("b", {"http_port": server.url.rpartition(":")[2]}, "in use (see --http-port)"),
            ("a", {}, "in use by another"),
        ]:
            result = diplo_gen(*flags_for(tmp_path / folder, **flags))
            (line,) = result.stderr.splitlines()
            assert (result.returncode, named in line) == (2, True)


def test_another_host_needs_a_token(tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("DIPLO_GEN_TOKEN")}
    result = diplo_gen(*flags_for(tmp_path, host="0.0.0.0"), env=environment, timeout=60)
    assert (result.returncode, "DIPLO_GEN_TOKEN" in result.stderr) == (2, True)


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=address):
            next(GameStream(address, connect_timeout=0.3))
