import json
import urllib.error
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.commands import diplo_gen
from tests.watch.web.conftest import View
from tests.watch.web.folders import HOSTILE, battle, store


def test_status_and_metrics_agree_and_a_label_stays_text(view):
    status = json.loads(view.get("/status"))
    families = text_string_to_metric_families(view.get("/metrics"))
    metrics = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    health = status["game_health"]
    assert health["endings"] == {"unfinished": 60, "solo": 1, HOSTILE: 1}
    assert metrics["diplo_gen_games_total",] == status["games"] == 62
    assert metrics["diplo_gen_ending_share", HOSTILE] == 1 / 62
    assert metrics["diplo_gen_power_solo_share", "FRANCE"] == 1 / 62
    assert metrics["diplo_gen_mean_phases",] == health["mean_phases"]
    assert (status["is_running"], status["limited_by"]) == (False, None)
    assert ("diplo_gen_phases_per_second",) not in metrics


@pytest.mark.parametrize(
    ("route", "code", "named"),
    [
        ("/game?id=gone%25s", 404, "no game 'gone%s'"),
        ("/game?id=%ff", 400, "unicode"),
        ("/game?id=%00", 404, "no game"),
        ("/board.svg?id=solo&phase=9999", 400, "no phase 9999"),
        ("/board.svg?id=solo&phase=X", 400, "unknown phase"),
        ("/games?page=0", 400, "a page"),
        ("/games?" + urlencode({"winner": HOSTILE}), 400, "unknown power"),
        ("/games?version=new", 400, "a version"),
        ("/static/none.js", 404, "Not Found"),
        ("/static/../application.py", 404, "Not Found"),
    ],
)
def test_a_bad_request_gets_a_line_of_plain_text(view, route, code, named):
    with pytest.raises(urllib.error.HTTPError) as caught:
        view.get(route)
    reply = caught.value
    assert (reply.code, reply.headers.get_content_type()) == (code, "text/plain")
    assert named in reply.read().decode()


def test_view_writes_nothing_and_outlives_a_lost_file(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    store(tmp_path, [battle()])
    before = contents()
    with View(tmp_path) as view:
        assert all(view.get(route) for route in ("/", "/games", "/charts?span=all", "/metrics"))
        assert contents() == before
        next(tmp_path.glob("games/*")).unlink()
        with pytest.raises(urllib.error.HTTPError) as caught:
            view.get("/game?id=battle")
        assert "cannot read" in caught.value.read().decode()
        view.process.terminate()
        assert (view.finish()[0], view.errors) == (0, "")


@pytest.mark.slow
def test_a_mistake_gets_one_line_and_status_2(view, tmp_path):
    taken = view.url.rpartition(":")[2]
    for words, named in [
        ([tmp_path], "not a run"),
        ([view.folder, "--http-port", taken], "in use"),
    ]:
        result = diplo_gen("view", *words)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, named in line) == (2, True)
