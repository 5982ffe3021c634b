import urllib.request

import pytest

from tests.commands import Background
from tests.games import POWERS, play
from tests.watch.web.folders import HOSTILE, battle, copy_of, store


class View(Background):
    def __init__(self, folder):
        super().__init__("view", folder, "--http-port", 0)
        self.folder = folder
        self.url = self.read_line().split()[-1]

    def get(self, route):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + route, timeout=60) as reply:
            return reply.read().decode()


@pytest.fixture(scope="package")
def games():
    solo = play(["dumbbot", "random"], hparams={"max_nb_years": 30}, power_assignments="FRANCE")
    assert len(solo.phases[-1].state.centers["FRANCE"].value) >= 18
    for phase in solo.phases:  # as if a model had played it
        phase.state_value.update(dict.fromkeys(solo.assigned_powers, 1.0))
    odd = copy_of(battle(), id=HOSTILE + " \n", done_reason=HOSTILE, start_source=HOSTILE)
    odd = copy_of(odd, assigned_powers=POWERS, players=[HOSTILE] * 7)
    odd.phases[0].results["A MUN"].value.append(HOSTILE)
    plain = [copy_of(battle(), id=f"plain-{n}") for n in range(60)]
    return [*plain, copy_of(solo, id="solo"), odd]


@pytest.fixture(scope="package")
def view(tmp_path_factory, games):
    with View(store(tmp_path_factory.mktemp("view") / "<run>", games)) as server:
        yield server
        assert server.errors == ""
