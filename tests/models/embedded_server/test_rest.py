"""The REST routes and the metrics, over plain HTTP."""

import gzip
import json
import math
import threading

import pytest
from prometheus_client.parser import text_string_to_metric_families

from diplo_gen.models.embedded_server.saved_model import SavedModelRuntime
from tests.commands import ROOT, wait_for
from tests.model_servers import embedded_only
from tests.models.embedded_server.servers import config_text, model_server, refusal
from tests.saved_models import write_echo, write_scaler


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    base = tmp_path_factory.mktemp("rest")
    for version in (1, 2):
        write_scaler(base / "player", version)
    write_echo(base / "pair", count="uint8", flag="bool")
    write_echo(base / "text", plain="string", raw_bytes="string")
    write_echo(base / "sole", x="float32")
    write_echo(base / "half", x="float16")
    more = 'model_version_policy { all {} } version_labels { key: "old" value: 1 }'
    others = {name: base / name for name in ("pair", "text", "sole", "half")}
    text = config_text(player=(base / "player", more), counted=base / "player", **others)
    (base / "models.config").write_text(text)
    with model_server(
        f"--model_config_file={base / 'models.config'}",
        f"--monitoring_config_file={ROOT / 'serving/monitoring.config'}",
        "--allow_version_labels_for_unavailable_models",
    ) as stubs:
        wait_for(lambda: stubs.states() == {2: "AVAILABLE", 1: "AVAILABLE"})
        yield stubs


def test_the_status_is_in_proto_json(stubs):
    fine = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    statuses = [{"version": "2"} | fine, {"version": "1"} | fine]
    assert stubs.rest("player") == (200, {"model_version_status": statuses})
    assert stubs.rest("player/versions/1") == (200, {"model_version_status": statuses[1:]})


def test_the_metadata_has_the_signatures(stubs):
    _, reply = stubs.rest("player/labels/old/metadata")
    assert reply["model_spec"] == {"name": "player", "signature_name": "", "version": "1"}
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["outputs"]["rows"] == {
        "dtype": "DT_INT64",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "rows:0",
    }


BINARY = {"b64": "aGk="}


@pytest.mark.parametrize(
    ("path", "body", "reply"),
    [
        (
            "player",
            {"instances": [{"x": [1, 2]}, {"x": [3, 4.5]}]},
            {"predictions": [{"y": [2, 4], "rows": 2}, {"y": [6, 9], "rows": 2}]},
        ),
        ("player/versions/1", {"inputs": {"x": [[3]]}}, {"outputs": {"y": [[3]], "rows": [1]}}),
        (
            "player/labels/old",
            {"signature_name": "serving_default", "inputs": [[3]]},
            {"outputs": {"y": [[3]], "rows": [1]}},
        ),
        ("sole", {"instances": [0.1, -math.inf]}, {"predictions": [0.1, -math.inf]}),
        ("player", {"inputs": [1]}, {"outputs": {"y": [2], "rows": [1]}}),  # a wrong rank
        ("sole", {"inputs": 2.5}, {"outputs": 2.5}),
        (
            "pair",
            {"instances": [{"count": [255], "flag": True}]},
            {"predictions": [{"out_count": [255], "out_flag": True}]},
        ),
        (
            "text",
            {"inputs": {"plain": ["é", BINARY], "raw_bytes": "hi"}},
            {"outputs": {"out_plain": ["é", "hi"], "out_raw_bytes": BINARY}},
        ),
    ],
)
def test_predict_goes_by_row_or_by_column(stubs, path, body, reply):
    assert stubs.rest(f"{path}:predict", body) == (200, reply)


def test_nan_is_a_bare_token_and_a_body_may_be_gzipped(stubs):
    body, headers = gzip.compress(b'{"inputs": [NaN]}'), {"Content-Encoding": "gzip"}
    with stubs.fetch("/v1/models/sole:predict", body, headers=headers) as reply:
        assert b"".join(reply.read().split()) == b'{"outputs":[NaN]}'


def test_the_body_is_json_whatever_its_content_type(stubs):
    body = json.dumps({"inputs": [1], "note": "a&" * 2000}).encode()
    for kind in ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain"):
        with stubs.fetch("/v1/models/sole:predict", body, headers={"Content-Type": kind}) as reply:
            assert json.load(reply) == {"outputs": [1]}


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("other", None, 404),
        ("other/metadata", None, 404),
        ("player/versions/9", None, 404),
        pytest.param(
            "player/versions/" + "9" * 30, None, 400, marks=embedded_only("it gives no JSON")
        ),
        ("player/versions/x", None, 400),
        ("player:predict", None, 400),
        ("player", {}, 400),
        ("other:predict", {"inputs": 1}, 404),
        ("player/versions/9:predict", {"inputs": 1}, 404),
        ("player/labels/new:predict", {"inputs": 1}, 400),
        ("sole:predict", b"", 400),
        ("sole:predict", b"\xff{", 400),
        pytest.param("sole:predict", b"[" * 100_000, 400, id="deep"),
        pytest.param(
            "sole:predict",
            b'{"inputs":' + b"[" * 99 + b"]" * 99 + b"}",
            400,
            id="rank",
            marks=embedded_only("it takes more axes than NumPy has"),
        ),
        ("sole:predict", [1], 400),
        ("sole:predict", {}, 400),
        ("sole:predict", {"inputs": [1], "instances": [1]}, 400),
        ("sole:predict", {"inputs": [1], "signature_name": "other"}, 400),
        ("sole:predict", {"inputs": [1], "signature_name": 3}, 400),
        ("sole:predict", {"instances": []}, 400),
        ("sole:predict", {"instances": [[1], [1, 2]]}, 400),
        ("sole:predict", {"instances": [1, {"x": 1}]}, 400),
        ("sole:predict", {"instances": [{"x": 1, "z": 1}]}, 400),
        ("sole:predict", {"inputs": ["1"]}, 400),
        ("sole:predict", {"inputs": [True]}, 400),
        ("sole:predict", {"inputs": [None]}, 400),
        ("pair:predict", {"inputs": [1]}, 400),
        ("pair:predict", {"inputs": {"count": 1}}, 400),
        ("pair:predict", {"inputs": {"count": 1.0, "flag": True}}, 400),
        pytest.param(
            "pair:predict",
            {"inputs": {"count": 256, "flag": True}},
            400,
            marks=embedded_only("it takes a uint8 of 256 for 0"),
        ),
        ("pair:predict", {"inputs": {"count": 1, "flag": 1}}, 400),
        ("text:predict", {"inputs": {"plain": {"b64": "!"}, "raw_bytes": ""}}, 400),
        ("half:predict", {"inputs": [1]}, 501),
    ],
)
def test_a_bad_request_gets_tf_servings_code_and_an_error(stubs, path, body, code):
    status, reply = stubs.rest(path, body)
    assert (status, list(reply)) == (code, ["error"])


def test_the_metrics_count_requests_by_status_and_time_them(stubs):
    stubs.scale(model="counted")
    refusal(stubs.scale, model="counted", version=9)
    stubs.rest("counted:predict", {"inputs": [[1]]})
    with stubs.fetch("/monitoring/prometheus/metrics") as reply:
        families = list(text_string_to_metric_families(reply.read().decode()))

    def values(name, label):
        return {
            sample.labels[label]: sample.value
            for family in families
            for sample in family.samples
            if sample.name == f":tensorflow:serving:{name}"
            and sample.labels["model_name"] == "counted"
        }

    # The parser adds _total to the name of a counter.
    assert values("request_count_total", "status") == {"OK": 2, "NOT_FOUND": 1}
    assert values("request_latency_count", "entrypoint") == {"GRPC": 1, "REST": 1}
    assert values("runtime_latency_count", "API") == {"Predict": 2}


@embedded_only("it holds up a run from inside the server")
def test_a_slow_answer_times_out(tmp_path, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(SavedModelRuntime, "run", lambda *_: may_end.wait(60) and {})
    write_scaler(tmp_path, 1)
    with model_server(f"--model_base_path={tmp_path}", "--rest_api_timeout_in_ms=50") as stubs:
        assert stubs.rest("player:predict", {"inputs": [[1]]})[0] == 504
        may_end.set()


def test_a_web_page_may_call_it_only_with_the_flag(stubs, tmp_path):
    write_scaler(tmp_path, 1)
    flags = "--rest_api_enable_cors_support", "--num_load_threads=0"
    with model_server(f"--model_base_path={tmp_path}", *flags) as other:
        for server, origin in ((other, "*"), (stubs, None)):
            with server.fetch("/v1/models/player", method="OPTIONS") as reply:
                assert reply.headers["Access-Control-Allow-Origin"] == origin


def test_the_metrics_need_their_flag(tmp_path):
    write_scaler(tmp_path, 1)
    with model_server(f"--model_base_path={tmp_path}") as stubs:
        assert stubs.fetch("/monitoring/prometheus/metrics").status == 404
