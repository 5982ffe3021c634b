import pytest

from tests.commands import diplo_gen


@pytest.fixture(scope="package")
def experts(tmp_path_factory):
    """Games that Turkey mostly wins."""
    folder = tmp_path_factory.mktemp("experts")
    flags = ["--players", "dumbbot,random", "--power", "turkey", "--seed", 1, "--record", "compact"]
    assert diplo_gen("run", "--num-games", 6, "--out", folder, *flags).returncode == 0
    return folder
