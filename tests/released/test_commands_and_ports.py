"""The released flags, routes, figures and gRPC methods are all still there."""

import json
from urllib.parse import quote

import grpc
import pytest

from diplo_gen import GameStream, ReplayClient
from tests.released.commands import pinned_lines, serving
from tests.released.describing import describe_flags, describe_protos

pytestmark = pytest.mark.slow


def test_the_commands_take_their_released_flags():
    assert set(pinned_lines("flags.txt")) - set(describe_flags()) == set()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It has had a model, a consumer and complete games, so that it knows every figure."""
    flags = ["--workers=1", "--max-nb-years=2", "--nb-transitions-per-update=1000"]
    with serving(tmp_path_factory.mktemp("run"), *flags) as served, GameStream(served.address) as s:

        def knows_all(status):
            s.new_version()
            return status["model_wait_share"] is not None and status["game_health"]["openings"]

        served.wait_for(knows_all)
        yield served


def has_path(value, keys):
    if not keys:
        return True
    chosen = list(value) if keys[0] == "*" else keys[:1]
    return bool(chosen) and all(key in value and has_path(value[key], keys[1:]) for key in chosen)


def test_the_status_has_its_released_keys(server):
    status = server.status()
    assert [it for it in pinned_lines("status.txt") if not has_path(status, it.split("."))] == []


def test_the_metrics_have_their_released_names_and_labels(server):
    lines = server.get("/metrics")[1].splitlines()
    found = {line.split()[0].partition("=")[0].replace("{", " ") for line in lines}
    assert set(pinned_lines("metrics.txt")) <= found


def test_the_released_routes_answer_with_their_kind_of_content(server):
    with ReplayClient(server.address) as replay:
        game_id = quote(replay.sample(1)[0].game_id)
        stats = replay.stats()
    for line in pinned_lines("routes.txt"):
        route, content_type, *keys = line.split()
        found_type, text = server.get(route.replace("ID", game_id))
        assert found_type == content_type, route
        assert not keys or set(keys) <= set(json.loads(text)), route
    totals = {"total_games", "total_phases", "total_transitions", "disk_bytes"}
    assert totals | {"nb_games", "version", "quota", "gamma"} <= set(stats)


def test_the_proto_files_keep_their_released_methods_and_fields():
    assert set(pinned_lines("grpc.txt")) - set(describe_protos()) == set()


def test_the_server_has_every_released_method(server):
    def is_known(method):
        try:
            next(channel.unary_stream(method)(b"", timeout=60), None)
        except grpc.RpcError as error:
            return error.code() != grpc.StatusCode.UNIMPLEMENTED
        return True

    methods = [line.split()[0] for line in pinned_lines("grpc.txt") if line.startswith("/")]
    with grpc.insecure_channel(server.address) as channel:
        assert [method for method in methods if not is_known(method)] == []
        assert not is_known("/diplo_gen.Stream/UnheardOf")
