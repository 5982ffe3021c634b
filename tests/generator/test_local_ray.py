"""`--ray-address local`, with none of the settings that keep Ray quiet in the other tests."""

import json
import sys

import pytest

from diplo_gen import read_games
from tests.commands import COMMAND
from tests.generator.ray_cluster import run_isolated

# The kernel counts, for each network namespace, the tries to reach a host that has no route.
WATCHER = """
import contextlib, json, pathlib, psutil, socket, subprocess, sys, time

def count_tries():
    names, values = pathlib.Path("/proc/net/snmp").read_text().splitlines()[:2]
    counts = dict(zip(names.split(), values.split()))
    with contextlib.suppress(OSError):
        counts |= dict(map(str.split, pathlib.Path("/proc/net/snmp6").read_text().splitlines()))
    return int(counts["OutNoRoutes"]) + int(counts.get("Ip6OutNoRoutes", 0))

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit(77)
command, hosts = subprocess.Popen(sys.argv[1:], stdout=sys.stderr), set()
while command.poll() is None:
    hosts |= {it.laddr.ip for it in psutil.net_connections("tcp") if it.status == "LISTEN"}
    time.sleep(0.2)
nb_tries = count_tries()
socket.socket(type=socket.SOCK_DGRAM).connect_ex(("192.0.2.1", 9))  # Nothing is sent.
print(json.dumps([command.returncode, nb_tries, count_tries(), sorted(hosts)]))
"""


@pytest.mark.slow
def test_a_local_cluster_neither_calls_nor_listens_beyond_loopback(tmp_path):
    words = ["run", "--pool=ray", "--ray-address=local", "--players=random", "--workers=1"]
    words += ["--num-games=2", "--max-nb-years=1", f"--out={tmp_path}"]
    result = run_isolated([sys.executable, "-c", WATCHER, *COMMAND, *words], keeps_ray_quiet=False)
    if result.returncode == 77:
        pytest.skip("the network namespace has more than loopback")
    status, nb_tries, with_one_more, hosts = json.loads(result.stdout)
    assert (status, len(list(read_games(tmp_path)))) == (0, 2), result.stderr
    assert (nb_tries, with_one_more) == (0, 1)
    assert {host.removeprefix("::ffff:") for host in hosts} - {"::1"} == {"127.0.0.1"}
