"""The files in docker/, as far as they can be checked without a Docker engine."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from diplo_gen import InputError, ReplayClient, RunError
from diplo_gen.learning.training.plan import TRAINING_HPARAMS
from tests.commands import COMMAND, ROOT, Background, wait_for

DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def resolved(*files):
    words = [program("docker-compose"), *(f"--file={file}" for file in files), "config"]
    environment = {name: it for name, it in os.environ.items() if name != "DIPLO_GEN_TOKEN"}
    output = subprocess.check_output([*words, "--format=json"], cwd=DOCKER, env=environment)
    return json.loads(output)["services"]


def test_compose_reads_it_with_nothing_set_and_publishes_on_loopback_only():
    services = resolved("compose.yaml")
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    assert {port["target"] for port in published} == {8600, 8601}  # They check the token.
    stages = re.findall(r"^FROM .* AS (\S+)", (DOCKER / "Dockerfile").read_text(), re.M)
    for name in ("init", "generator", "learner"):
        build = services[name]["build"]
        assert Path(build["context"], build["dockerfile"]) == DOCKER / "Dockerfile"
        assert build["target"] in stages


def test_the_gpu_file_changes_the_model_server_and_the_learner_and_keeps_the_token():
    plain, services = resolved("compose.yaml"), resolved("compose.yaml", "compose.gpu.yaml")
    assert {name for name, service in services.items() if service != plain[name]} == {
        "serving",
        "learner",
    }
    assert services["serving"]["image"] == plain["serving"]["image"] + "-gpu"
    assert plain["learner"]["environment"].items() <= services["learner"]["environment"].items()


def test_a_token_in_the_env_file_stays_out_of_git_and_of_images(tmp_path):
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for words in (["init", "--quiet"], ["check-ignore", "--quiet", "docker/.env"]):
        subprocess.run([program("git"), *words], cwd=tmp_path, check=True)
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert not [rule for rule in rules[rules.index("**/.env") :] if rule.startswith("!")]


def test_hadolint_finds_nothing():
    subprocess.run([program("hadolint"), DOCKER / "Dockerfile"], check=True)


def test_the_learners_tensorflow_is_the_model_servers_release():
    (release,) = re.findall(r"TENSORFLOW_RELEASE=(\S+)", (DOCKER / "Dockerfile").read_text())
    assert SERVICES["serving"]["image"].startswith(f"tensorflow/serving:{release}.")


def test_the_generator_has_the_settings_that_training_gives_its_own():
    flags = {f"--{key}={value}" for key, value in TRAINING_HPARAMS.items()}
    assert flags <= set(SERVICES["generator"]["command"])


class Containers:
    """Runs each service here: a mount is a folder, and every host is loopback on a free port."""

    def __init__(self, folder):
        self.folder = folder
        with contextlib.ExitStack() as stack:
            self.ports = {
                port: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for port in ("8500", "8501", "8600", "8601")
            }
        for file in shutil.copytree(ROOT / "serving", folder / "serving").iterdir():
            file.write_text(self._translate("serving", file.read_text()))

    def _mounts(self, name):
        for mount in SERVICES[name]["volumes"]:
            is_short = isinstance(mount, str)
            source, target = (
                mount.split(":")[:2] if is_short else (mount["source"], mount["target"])
            )
            (self.folder / Path(source).name).mkdir(exist_ok=True)
            yield target, str(self.folder / Path(source).name)

    def _translate(self, name, text):
        places = dict(self._mounts(name))
        text = re.sub(r"\$\{\w+:-(.*?)}", r"\1", text).replace("$$", "$")
        text = re.sub(r"\b8[56]0[01]\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"0\.0\.0\.0|\b(serving|generator)(?=:\d)", "127.0.0.1", text)
        # A KeyError here is a path that the service has not mounted.
        return re.sub(r"(?<!\w)/(models|data|secrets|config)\b", lambda it: places[it[0]], text)

    def words(self, name, words=None):
        return [self._translate(name, word) for word in words or SERVICES[name]["command"]]

    def environment(self, name):
        given = SERVICES[name].get("environment", {})
        own = {key: self._translate(name, it) for key, it in given.items()}
        return os.environ | own | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run_init(self):
        shell, flags, script = self.words("init")
        script = script.replace("diplo-gen ", " ".join([*COMMAND, ""]))
        subprocess.run([shell, flags, script], env=self.environment("init"), check=True)

    def start(self, name, *more):
        words = self.words(name)
        words = ["model-server", *words] if name == "serving" else words[1:]
        return Background(*words, *more, env=self.environment(name))

    def is_healthy(self, name):
        words = ["sh", "-c", *self.words(name, SERVICES[name]["healthcheck"]["test"][1:])]
        return (
            subprocess.run(words, env=self.environment(name), capture_output=True).returncode == 0
        )


@pytest.mark.slow
def test_the_services_run_as_local_processes_until_the_learner_has_published(tmp_path):
    here = Containers(tmp_path)
    here.run_init()
    token = (tmp_path / "secrets/token").read_text()
    assert not here.is_healthy("serving")
    assert not here.is_healthy("generator")

    small = ["--workers=1", "--games_per_worker=2", "--max_nb_years=2"]
    with contextlib.ExitStack() as stack:
        running = []
        for name, more in (
            ("serving", []),
            ("generator", [*small, "--nb_transitions_per_update=50"]),
        ):
            running.append(stack.enter_context(here.start(name, *more)))
            running[-1].read_line()
            wait_for(lambda: here.is_healthy(name))  # noqa: B023
        stream = f"127.0.0.1:{here.ports['8600']}"
        with pytest.raises((InputError, RunError), match="token"), ReplayClient(stream) as stranger:
            stranger.stats()

        # The second update's games are played only once the first one's version is served.
        with here.start("learner", "--versions=2", "--eval_every=0") as learner:
            assert learner.finish(240)[0] == 0, learner.errors
        assert (tmp_path / "models/player/3/saved_model.pb").is_file()
        with ReplayClient(stream, token=token.strip()) as client:
            assert client.stats()["total_games"] > 0
        for service in reversed(running):
            service.process.send_signal(signal.SIGTERM)
            assert service.finish()[0] == 0, service.errors

    shutil.rmtree(tmp_path / "models/player/1")  # as the learner does, in time
    here.run_init()
    assert (tmp_path / "secrets/token").read_text() == token
    assert not (tmp_path / "models/player/1").exists()
