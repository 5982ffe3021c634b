import contextlib
import re
import socket
import ssl
import urllib.error

import grpc
import pytest

from diplo_gen import GameStream, InputError, ReplayClient, as_hparams
from diplo_gen.base.access import Access
from diplo_gen.protos import environment_pb2, stream_pb2
from diplo_gen.server.child import ServerChild
from diplo_gen.server.serve import Ports
from tests.commands import ROOT, diplo_gen
from tests.in_process import in_process
from tests.server.servers import Server, flags_for


@pytest.mark.slow
def test_the_token_is_checked_on_grpc_and_http_alike(tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    pinned = re.findall(r"^/\S*", (ROOT / "tests/released/pins/routes.txt").read_text(), re.M)
    routes = set(pinned) - {"/healthz"}
    files = stream_pb2.DESCRIPTOR, environment_pb2.DESCRIPTOR
    services = [service for file in files for service in file.services_by_name.values()]
    with Server(tmp_path / "run", token_file=tmp_path / "token") as server:
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            for path in (f"/{it.full_name}/{own.name}" for it in services for own in it.methods):
                with pytest.raises(grpc.RpcError) as refused:
                    next(channel.unary_stream(path)(b"", 60))
                assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED, path
        for token in (None, "sesam"):
            with pytest.raises(InputError, match="token"), server.stream(token=token):
                pass
            with ReplayClient(server.address, token=token) as replay:
                for call in (replay.stats, lambda: replay.sample(1), lambda: replay.save(b"x")):
                    with pytest.raises(InputError, match="token"):
                        call()
            for route in (*routes, "/static/page.js", "/no-such-page"):
                with pytest.raises(urllib.error.HTTPError, match="401"):
                    server.get(route, Authorization=f"Bearer {token}")
        assert server.get("/healthz") == "ok\n"
        assert "sesame" not in server.get("/status", Authorization="Bearer sesame")
        monkeypatch.setenv("DIPLO_GEN_TOKEN", "sesame")
        with server.stream() as stream:
            assert next(stream).offset == 1
        assert "sesame" not in server.errors
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not [path for path in files if b"sesame" in path.read_bytes()]


@pytest.mark.slow
def test_tls_covers_both_ports(tmp_path, certificate):
    cert, key = certificate
    with Server(tmp_path / "run", tls_cert=cert, tls_key=key) as server:
        assert server.get("/healthz", ssl.create_default_context(cafile=cert)) == "ok\n"
        with server.stream(tls_ca=cert) as stream:
            assert next(stream).offset == 1
        with pytest.raises(InputError, match="cannot reach"), server.stream(connect_timeout=0.5):
            pass


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_learner_reaches_its_own_server_when_that_has_tls(tmp_path, certificate):
    hparams = as_hparams({"players": "random", "workers": 1, "nb_transitions_per_update": 10})
    access = Access("127.0.0.1", "sesame", *certificate)
    with contextlib.closing(ServerChild(tmp_path, hparams, access, Ports(0, 0))) as server:
        public = server.ports.addresses(access.host)[0]
        for address, tls_ca in ((server.address, None), (public, access.tls_cert)):
            with ReplayClient(address, token="sesame", tls_ca=tls_ca) as client:
                assert "total_games" in client.stats()
            with (
                ReplayClient(address, tls_ca=tls_ca) as stranger,
                pytest.raises(InputError, match="token"),
            ):
                stranger.stats()


@pytest.mark.parametrize(
    "command", ["serve --out", "train --out", "view", "model-server --model_base_path"]
)
def test_a_host_beyond_loopback_needs_a_token_and_tls(command, tmp_path, monkeypatch, certificate):
    def mistake(*flags):
        # No machine has this address, so nothing listens even if the check is missing.
        status, _, errors = in_process(*command.split(), tmp_path, "--host=192.0.2.1", *flags)
        assert status == 2
        return errors

    for variable in ("TOKEN", "TOKEN_FILE", "INSECURE"):
        monkeypatch.delenv(f"DIPLO_GEN_{variable}", raising=False)
    tls = "--tls-cert", certificate[0], "--tls-key", certificate[1]
    assert "needs a shared token" in mistake(*tls)
    if not command.startswith("model-server"):
        assert "needs a shared token" in mistake("--insecure")
    monkeypatch.setenv("DIPLO_GEN_TOKEN", "sesame")
    assert "needs TLS" in mistake()
    if command.startswith("serve"):
        assert "cannot listen" in mistake("--insecure")
        assert "cannot listen" in mistake(*tls)


def test_a_client_sends_no_token_in_the_clear_beyond_loopback(monkeypatch, certificate):
    """Making a client dials nothing. 127.1 stands for another host, being an odd spelling."""
    monkeypatch.delenv("DIPLO_GEN_INSECURE", raising=False)
    for kind in (GameStream, ReplayClient):
        with pytest.raises(InputError, match="in the clear"):
            kind("127.1:8600", token="sesame")
    for address, options in [
        ("127.1:8600", {"insecure": True}),
        ("127.1:8600", {"tls_ca": certificate[0]}),
        ("tls://127.1:8600", {}),
        ("[::1]:8600", {}),
    ]:
        ReplayClient(address, token="sesame", **options).close()
    monkeypatch.setenv("DIPLO_GEN_INSECURE", "1")
    ReplayClient("127.1:8600", token="sesame").close()


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=address):
            next(GameStream(address, connect_timeout=0.3))
