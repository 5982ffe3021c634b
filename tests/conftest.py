import os
import random
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.commands import diplo_gen
from tests.model_servers import server_process

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# They start first, so that no process is left to run one alone at the end.
LONGEST_FILES = (
    "test_as_written.py",
    "test_pools.py",
    "test_train.py",
    "test_example.py",
    "test_networks.py",
    "test_recovery.py",
    "test_bad_versions.py",
    "test_stalls.py",
    "test_throttle.py",
    "test_compose.py",
    "test_folders.py",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(autouse=True)
def drawn_seeds(request, monkeypatch):
    """A test that gives no seed plays the same games each time, in its own process."""
    monkeypatch.setattr(secrets, "randbits", random.Random(request.node.name).getrandbits)


@pytest.fixture(scope="session")
def reference_data():
    """Games and cases that other projects wrote. They are not ours to distribute."""
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip(f"the reference data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    assert diplo_gen("init-model", folder, "--player=model-1").returncode == 0
    return folder


@pytest.fixture(scope="session")
def serving(model_folder):
    """The address of a model server, with the bundled network as `player`."""
    with server_process(f"--model_base_path={model_folder}") as server:
        yield server.address


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    cert, key = folder / "cert.pem", folder / "key.pem"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split(), "-out", cert, "-keyout", key], check=True)
    return cert, key


@pytest.fixture
def fake():
    from tests.fake_serving import fake_serving  # Only the tests that use it load TensorFlow.

    with fake_serving() as server:
        yield server
