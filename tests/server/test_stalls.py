"""What goes silent is dialled or started again, and a stall is named while it lasts."""

import contextlib
import os
import shutil
import signal
import socket
import tempfile
import threading

import pytest

from diplo_gen.base import files
from tests.commands import is_gone, wait_for
from tests.light_serving import DrawingServing, light_serving
from tests.onnx_models import write_player
from tests.server.servers import Server, versions_in

ENDLESS = {"nb_transitions_per_update": 10**9, "record": "compact", "max_disk_gb": 0.05}


def goes_on(server):
    # More than can have been on their way.
    offset = server.status()["offset"]
    return wait_for(lambda: server.status()["offset"] > offset + 50)


class Proxy:
    """After `go_silent`, the connections that are open swallow their bytes, and new ones work."""

    def __init__(self, address):
        self._target = address.split(":")
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets, self._silent = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def go_silent(self):
        self._silent.update(self._sockets)

    def close(self):
        for own in (self._listener, *self._sockets):
            with contextlib.suppress(OSError), own:
                own.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._silent:
                    sink.sendall(data)


@pytest.mark.slow
def test_a_connection_that_goes_silent_is_dialled_again(tmp_path):
    with (
        light_serving(DrawingServing()) as model,
        contextlib.closing(Proxy(model.address)) as proxy,
        Server(tmp_path, players="model", serving=proxy.address, **ENDLESS) as server,
    ):
        goes_on(server)
        proxy.go_silent()
        # Games go on being stored for a while, but only a new connection can tell of this version.
        model.version = 2
        with server.stream(name=None, kind="all") as stream:
            while 2 not in versions_in([stream.read(90)]):  # The worker has dialled again.
                pass
        wait_for(lambda: server.status()["version"] == 2)  # So has the server's own poll.
        assert server.status()["worker_restarts"] == 0


@pytest.mark.slow
def test_a_hung_embedded_server_is_named_and_restarted_and_so_is_one_that_dies_starting(tmp_path):
    model = write_player(tmp_path / "model/7")
    with Server(tmp_path / "run", players=f"model:{model}", worker_timeout=20, **ENDLESS) as server:
        goes_on(server)
        hung = server.model_server()
        hung.send_signal(signal.SIGSTOP)
        assert (
            "the model gives no answers"
            in wait_for(lambda: (it := server.health())[0] == 503 and it)[1]
        )
        assert server.status()["limited_by"] == "model"
        wait_for(lambda: is_gone(hung))
        for _ in range(3):
            starting = server.model_server()
            starting.kill()
            wait_for(lambda: is_gone(starting))  # noqa: B023
        goes_on(server)
        assert (server.health(), server.status()["version"]) == ((200, "ok\n"), 7)


@pytest.mark.slow
def test_a_player_that_never_answers_fails_the_health_check(tmp_path):
    with Server(tmp_path, players="tests.play.own_players:Sleeps", worker_timeout=5) as server:
        wait_for(lambda: server.health()[0] == 503)
        assert "a player or the model does not answer" in server.status()["advice"]
        assert "diplo_gen_stalled 1.0" in server.get("/metrics")


@pytest.mark.slow
def test_a_cleaned_temporary_folder_does_no_harm_and_a_kill_leaves_nothing_in_it(tmp_path):
    temporary = tempfile.mkdtemp()
    popen, model = {"env": os.environ | {"TMPDIR": temporary}}, write_player(tmp_path / "1")
    try:
        with Server(tmp_path / "run", popen, players=f"model:{model}", **ENDLESS) as server:
            shutil.rmtree(temporary)
            for child in (*server.workers(), server.model_server()):
                child.kill()
            goes_on(server)
        assert os.listdir(temporary) == []  # noqa: PTH208
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def test_a_scratch_folder_that_a_kill_has_left_is_removed_and_one_in_use_is_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(files, "_LONGEST_SCRATCH_PARENT", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with files.scratch_folder() as in_use:
        left = shutil.copytree(in_use, f"{in_use}-left")
        for folder in (in_use, left):
            os.utime(folder, (0, 0))
        with files.scratch_folder() as newest:
            assert set(tmp_path.iterdir()) == {in_use, newest}
