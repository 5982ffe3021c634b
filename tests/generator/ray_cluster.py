"""Ray looks for cloud metadata and sends statistics, so it runs only where no network is."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.commands import ROOT

_MARK = "DIPLO_GEN_TESTS_ARE_ISOLATED"
IS_ISOLATED = _MARK in os.environ
NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "resources": {"TPU": 0}}
# With process ids of their own too, nothing of Ray can outlive the tests.
_UNSHARE = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()
_ISOLATED = [*_UNSHARE, "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def run_isolated(command, keeps_ray_quiet=True):
    """In a network namespace that has nothing but loopback, with a home folder of its own."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "PYTEST_"))}
    environment["PATH"] += ":/usr/sbin:/sbin"
    if (
        not shutil.which("unshare")
        or subprocess.run([*_ISOLATED, "true"], env=environment, capture_output=True).returncode
    ):
        pytest.skip("Ray needs a network namespace: unshare, ip and user namespaces")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Short, for the sockets in it.
        environment |= {_MARK: "1", "HOME": home, "RAY_TMPDIR": home, "PYTEST_DEBUG_TEMPROOT": home}
        if keeps_ray_quiet:
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            environment |= {
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "disabled://none",
            }
        return subprocess.run(
            [*_ISOLATED, *command], env=environment, cwd=ROOT, capture_output=True, text=True
        )


def rerun_isolated(test_file):
    return run_isolated([sys.executable, "-P", "-m", "pytest", test_file])


@contextlib.contextmanager
def ray_cluster():
    """One node with one CPU, which this process has joined."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("the network namespace has more than loopback")
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    try:
        ray.init(address=cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
