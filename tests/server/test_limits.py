"""What comes from outside is bounded before it can take the server's memory or its files."""

import contextlib
import json
import resource
import socket
import subprocess
import urllib.error
import zlib

import pytest

from diplo_gen import InputError, ReplayClient, proto_to_zlib
from tests.commands import COMMAND
from tests.games import play
from tests.server.servers import Server

MOST_BYTES = 500 << 20


def field(number, content):
    size, prefix = len(content), bytearray()
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *prefix, size]) + content


BOMBS = {
    "empty phases": lambda: field(4, b"") * 30_000_000,
    "empty rules": lambda: field(3, b"") * 30_000_000,
    "empty orders": lambda: field(4, field(3, field(2, field(1, b"") * 30_000_000))),
    "packed numbers": lambda: field(4, field(8, bytes(60_000_000))),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("run")) as running:
        running.wait_until_paused()
        yield running


def peak_bytes(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.slow
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_save_that_would_parse_into_gigabytes_is_refused(server, bomb):
    with ReplayClient(server.address) as replay, pytest.raises(InputError, match="more parts"):
        replay.save(zlib.compress(BOMBS[bomb](), 1))
    assert peak_bytes(server.process) < MOST_BYTES


def test_the_longest_game_there_can_be_is_within_the_limit(server):
    game = play(hparams={"max_nb_years": 100}, game_number=1)
    played = list(game.phases)
    while len(game.phases) < 500:
        game.phases.append(played[len(game.phases) % 100])
    with ReplayClient(server.address) as replay, pytest.raises(InputError, match=r"phase \d+: "):
        replay.save(proto_to_zlib(game))  # It has been parsed, and only its rules are at fault.


FILES = {
    "aliases.yaml": lambda: f"expert_dataset: [&a {'x' * 500_000}, {'*a,' * 5000}]",
    "values.yaml": lambda: f"expert_dataset: [{'a,' * 400_000}]",
    "depth.yaml": lambda: f"seed: {'[' * 400_000}",
    "number.json": lambda: f'{{"seed": {"9" * 10_000}}}',
    "quota.json": lambda: f'{{"nb_transitions_per_update": {"9" * 400}}}',
    "name.json": lambda: json.dumps({"x" * 500_000: 1}),
    "penalty.yaml": lambda: "penalty_per_phase: 1e300",
    "lists.game": lambda: f'{{"phases": [{"[]," * 20_000_000}[]]}}',
    "objects.game": lambda: f'{{"phases": [{"{}," * 20_000_000}[]]}}',
    "phases.game": lambda: f'{{"phases": [{"{}," * 100_000}{{}}]}}',
    "run.json": lambda: json.dumps({"format_version": 1, "id": "a", "hparams": [1]}),
    "deep/run.json": lambda: "[" * 500_000,
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_file_past_the_limits_is_refused_in_a_short_line_and_little_memory(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(FILES[name]())
    words = [
        "run",
        "--players=random",
        "--out",
        path.parent if path.name == "run.json" else tmp_path / "out",
    ]
    if path.suffix == ".game":
        words = ["import", path, "--out", tmp_path / "out"]
    elif path.name != "run.json":
        words += ["--hparams", path]
    # A child's peak would start from this process's, so a small one stands between them.
    measure = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
        "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"
    )
    result = subprocess.run(
        [COMMAND[0], "-c", measure, *COMMAND, *words], capture_output=True, text=True
    )
    status, peak = map(int, result.stdout.split()[-2:])
    assert (status, len(result.stderr.splitlines())) == (2, 2 if words[0] == "import" else 1)
    assert len(result.stderr) < 1500
    assert peak < MOST_BYTES


@pytest.mark.parametrize("which", ["grpc", "http"])
@pytest.mark.slow
def test_idle_connections_cannot_use_up_the_servers_files(tmp_path, which):
    popen = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))}
    with Server(tmp_path, popen, max_disk_gb=0.003) as server, contextlib.ExitStack() as held:
        stream = held.enter_context(server.stream())
        port = server.port if which == "grpc" else int(server.url.rpartition(":")[2])
        for _ in range(500):
            with contextlib.suppress(OSError):
                held.enter_context(socket.create_connection(("127.0.0.1", port), 5))
        for _ in range(3):  # Each quota needs new files.
            stream.read_quota()
            stream.commit()
            stream.new_version()
        assert server.health() == (200, "ok\n")
        assert server.process.num_fds() < 300


def test_without_a_token_the_dashboard_answers_only_to_its_own_names(server):
    for name in ("localhost:1", "127.0.0.1", "[::1]:8601", "LOCALHOST"):
        assert server.health(Host=name)[0] == 200
    for name in ("other.example", "localhost.other.example:8601", "127.0.0.1.other.example"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            server.get("/status", Host=name)
