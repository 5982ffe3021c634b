"""The files in docker/, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf

from diplo_gen import InputError, ReplayClient, RunError, as_hparams
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training.plan import TRAINING_HPARAMS
from diplo_gen.models.embedded_server.config import BatchingSettings, read_config
from diplo_gen.protos.serving_config_pb2 import ModelServerConfig
from tests.commands import ROOT, wait_for
from tests.docker.containers import DOCKER, SERVICES, Containers
from tests.models.embedded_server.servers import Stubs
from tests.saved_models import write_broken, write_saved_model, write_scaler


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


def test_the_pytorch_file_runs_the_example_and_builds_nothing_under_the_official_name():
    services = resolved("compose.yaml", "compose.pytorch.yaml")
    assert not [name for name, service in services.items() if "image" in service]
    assert services["serving"]["environment"]["MODEL_SERVER"].startswith("diplo-gen model-server")
    for name in ("init", "learner"):
        mounts = {mount["target"]: mount["source"] for mount in services[name]["volumes"]}
        (script,) = (word for word in services[name]["command"] if word.endswith(".py"))
        assert Path(script.replace("/learner", mounts["/learner"], 1)).is_file()
        assert {"/models", "/secrets"} <= mounts.keys()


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


def test_the_model_server_loads_as_many_versions_as_the_learner_keeps():
    config = read_config(ROOT / "serving/models.config", ModelServerConfig)
    policy = config.model_config_list.config[0].model_version_policy
    assert policy.latest.num_versions == LearnerSettings().keep_versions


def test_the_batching_queue_takes_every_request_that_the_model_server_admits():
    batching = BatchingSettings.read(ROOT / "serving/batching.config")
    assert f"--grpc_max_threads={batching.most_enqueued}" in SERVICES["serving"]["command"]
    assert batching.most_request_rows >= as_hparams(None).batch_size


def test_the_generator_has_the_settings_that_training_gives_its_own():
    flags = {f"--{key}={value}" for key, value in TRAINING_HPARAMS.items()}
    assert flags <= set(SERVICES["generator"]["command"])


@pytest.mark.slow
def test_the_services_run_as_local_processes_until_the_learner_has_published(tmp_path):
    here = Containers(tmp_path)
    here.run_init()
    token = (tmp_path / "secrets/token").read_text()
    assert not here.is_healthy("serving")
    assert not here.is_healthy("generator")

    small = ["--workers=1", "--games_per_worker=2", "--max_nb_years=2"]
    with (
        here.serving(),
        here.start("generator", *small, "--nb_transitions_per_update=50") as generator,
    ):
        generator.read_line()
        wait_for(lambda: here.is_healthy("generator"))
        stream = f"127.0.0.1:{here.ports['8600']}"
        with pytest.raises((InputError, RunError), match="token"), ReplayClient(stream) as stranger:
            stranger.stats()

        # The second update's games are played only once the first one's version is served.
        with here.start("learner", "--versions=2", "--eval_every=0") as learner:
            assert learner.finish(240)[0] == 0, learner.errors
        assert (tmp_path / "models/player/3/saved_model.pb").is_file()
        with ReplayClient(stream, token=token.strip()) as client:
            assert client.stats()["total_games"] > 0
        generator.process.send_signal(signal.SIGTERM)
        assert generator.finish()[0] == 0, generator.errors

    shutil.rmtree(tmp_path / "models/player/1")  # as the learner does, in time
    here.run_init()
    assert (tmp_path / "secrets/token").read_text() == token
    assert not (tmp_path / "models/player/1").exists()


@pytest.mark.slow
def test_the_model_server_starts_whatever_versions_do_not_load_and_runs_xla(tmp_path):
    here = Containers(tmp_path)
    compiled = tf.function(lambda x: {"y": x + x}, jit_compile=True, autograph=False)
    write_saved_model(tmp_path / "models/player/2", {"x": ("float32", None)}, compiled)
    for folder in ("player/3", "player/4", "opponent/3"):
        write_broken(tmp_path / "models" / folder)
    # Without retries the broken versions fail before the good one is ready, as beside a large one.
    with here.serving("--max_num_load_retries=0") as server, Stubs(server.address) as stubs:
        assert stubs.scale() == 2
        write_scaler(tmp_path / "models/player", 5)
        wait_for(lambda: stubs.scale() == 5)
        assert stubs.scale(version=2) == 2  # Play can go back to it.
