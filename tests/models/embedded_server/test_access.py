"""`diplo-gen model-server` with a token, and with TLS."""

import ssl
import urllib.request

import pytest

from diplo_gen import InputError, read_games
from tests.commands import ROOT, Background
from tests.games import play
from tests.in_process import in_process
from tests.models.embedded_server.servers import Stubs, config_text, embedded_server, refusal
from tests.onnx_models import write_player, write_scaler


def test_with_a_token_no_method_or_route_answers_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DIPLO_GEN_TOKEN", "sesame")
    base = write_scaler(tmp_path / "player", 1).parent
    flags = "--monitoring_config_file", ROOT / "serving/monitoring.config"
    routes = {
        "/v1/models/player": None,
        "/v1/models/player/metadata": None,
        "/v1/models/player:predict": b'{"instances": [[1.0]]}',
        "/monitoring/prometheus/metrics": None,
    }
    with embedded_server("--model_base_path", base, *flags) as server:
        for token in (None, "sesam"):
            with Stubs(server.address, token=token) as stranger:
                for call in (stranger.scale, stranger.metadata, stranger.statuses):
                    assert refusal(call) == "UNAUTHENTICATED"
                assert refusal(stranger.reload, config_text(other=base)) == "UNAUTHENTICATED"
        for route, body in routes.items():
            for token, status in (("", 401), ("sesam", 401), ("sesame", 200)):
                with server.fetch(
                    route, body, headers={"Authorization": f"Bearer {token}"}
                ) as reply:
                    assert reply.status == status, route
        with Stubs(server.address, token="sesame") as owner:
            assert (owner.scale(), refusal(owner.statuses, "other")) == (1, "NOT_FOUND")


@pytest.mark.slow
def test_workers_play_through_tls_with_the_token(tmp_path, monkeypatch, certificate):
    cert, key = certificate
    (tmp_path / "token").write_text("sesame")
    base = write_player(tmp_path / "player/1").parent
    flags = ["--port=0", "--rest_api_port=0", "--tls-cert", cert, "--tls-key", key]
    flags += ["--model_base_path", base, "--token-file", tmp_path / "token"]
    monkeypatch.setenv("DIPLO_GEN_TLS_CA", str(cert))
    with Background("model-server", *flags) as server:
        address, url = (server.read_line().split()[-1] for _ in range(2))
        with pytest.raises(InputError, match="token is missing"):
            play("model", hparams={"serving": f"tls://{address}"})
        monkeypatch.setenv("DIPLO_GEN_TOKEN", "sesame")
        words = ["--num-games=1", "--workers=1", "--max-nb-years=1", "--out", tmp_path / "run"]
        status, _, errors = in_process("run", f"--serving=tls://{address}", *words)
        assert status == 0, errors
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=cert))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        opener.addheaders = [("Authorization", "Bearer sesame")]
        with opener.open(f"{url}/v1/models/player") as reply:
            assert b"AVAILABLE" in reply.read()
    assert len(list(read_games(tmp_path / "run"))) == 1
