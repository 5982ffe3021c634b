"""Files that format 1 wrote, which every later release must open."""

import shutil

import pytest

from diplo_gen import ReplayClient, as_hparams, make_batch, make_report, read_games
from diplo_gen.config.hparams_file import read_hparams_file
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training.checkpoint import read_checkpoint
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.trainables import InKernel
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.learning.training.upgrade import upgrade
from diplo_gen.models.network.network import Network
from tests.commands import ROOT
from tests.games import check_delivery, replay
from tests.server.servers import DEFAULTS, Server

FILES = ROOT / "tests/fixtures/format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FILES / "run", tmp_path / "run")


def test_the_hparams_mean_what_they_say():
    hparams = as_hparams(read_hparams_file(FILES / "hparams.yaml"))
    assert (hparams.players, hparams.mode) == (("dumbbot", "easy"), "self-play")
    assert (hparams.power, hparams.max_nb_years, hparams.gamma) == ("FRANCE", 2, 0.95)
    assert hparams.nb_transitions_per_update == 100


def test_the_games_replay_and_make_a_batch_and_a_report(folder):
    games = list(read_games(folder))
    assert [len(list(replay(game))) for game in games] == [6] * 4
    assert make_batch(games).mask.sum() == 156
    assert make_report(folder).curves["run"]["endings"].x == ["year limit"]


def test_a_server_goes_on_with_the_folder_its_consumer_and_its_count(folder):
    flags = dict.fromkeys(DEFAULTS) | {"port": 0, "http_port": 0, "hparams": FILES / "hparams.yaml"}
    with Server(folder, **flags) as server, ReplayClient(server.address) as client:
        assert (server.status()["pending_transitions"], client.stats()["nb_games"]) == (156, 4)
        with server.stream() as learner, server.stream(name=None, kind="all") as reader:
            assert learner.read(60).offset == 5
            learner.new_version()
            items = [reader.read(60) for _ in range(22)]
    assert [item.offset for item in items] == list(range(1, 23))
    assert {game.game_number for game in check_delivery(item.game for item in items)} > {0, 1, 2, 3}


def test_a_learners_checkpoint_is_restored(tmp_path):
    layout = Layout(tmp_path, tmp_path / "models")
    layout.learner.mkdir()
    shutil.copy(FILES / "checkpoint.npz", layout.checkpoint)
    upgrade(layout)
    checkpoint = read_checkpoint(layout.checkpoint)
    assert (checkpoint.progress.version, checkpoint.progress.offset) == (278, 194494)
    trainer = Trainer(InKernel(Network()), LearnerSettings(), as_hparams(None))
    trainer.restore(checkpoint.arrays)
    assert float(trainer.learner.network.temperature) == pytest.approx(0.655)
