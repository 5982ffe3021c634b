"""Bad versions and rollbacks on an outside server: the real one, if TF_MODEL_SERVER names it."""

import contextlib

import pytest
import tensorflow as tf

from diplo_gen import VersionError
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.models.versions import tracker
from diplo_gen.play.players import model_versions
from tests.model_servers import server_process
from tests.models.embedded_server.servers import config_text
from tests.play.players.owners import owner_of
from tests.play.players.versions import held, prune
from tests.saved_models import write_broken, write_player, write_saved_model
from tests.server.servers import Server, versions_in

pytestmark = pytest.mark.slow

MODELS = ("player", "opponent")
NEWEST_TWO = "model_version_policy { latest { num_versions: 2 } }"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its folder and its address. Each test numbers on from a multiple of ten."""
    folder = tmp_path_factory.mktemp("served")
    models = {name: (write_player(folder / name / "1").parent, NEWEST_TWO) for name in MODELS}
    (folder / "config").write_text(config_text(**models))
    flags = f"--model_config_file={folder / 'config'}", "--max_num_load_retries=0"
    with server_process(*flags) as process:
        yield folder, process.address


@contextlib.contextmanager
def following(server, out, first, **hparams):
    folder, address = server
    write_player(folder / "player" / str(first))
    with owner_of(out, players="model", serving=address, serving_folder=folder, **hparams) as owner:
        owner.poll_until(lambda versions: versions.playing == first)
        yield owner, folder / "player"


def write_late_failure(folder):
    """Its values are finite in the spring of 1901, which is all that a trial shows it."""

    def compute(candidates, builds_due, prev_orders_state, **others):
        has_past = tf.reduce_max(tf.cast(prev_orders_state, tf.float32), [1, 2])[:, None] > 0
        values = tf.where(has_past, float("nan"), tf.zeros_like(builds_due, tf.float32))
        return {"logits": tf.zeros_like(candidates, tf.float32), "values": values}

    write_saved_model(folder, NATIVE_SIGNATURE.inputs, compute)


def test_play_goes_back_to_the_last_good_version_and_on_to_the_next(server, tmp_path):
    folder, address = server
    flags = {"nb_transitions_per_update": 200, "record": "compact"}
    with (
        Server(tmp_path, players="model", serving=address, **flags) as generator,
        generator.stream() as stream,
    ):
        (good,) = versions_in(stream.read_quota())
        write_late_failure(folder / "player" / str(good + 1))
        stream.new_version(good + 1)
        with pytest.raises(VersionError, match="not finite"):  # noqa: PT012
            while stream.read_quota():
                stream.new_version()
        for version in (good, good + 2):
            if version != good:
                write_player(folder / "player" / str(version))
            stream.new_version()
            while versions_in(stream.read_quota()[-1:]) != {version}:
                stream.new_version()
        assert generator.status()["bad_version"] is None


def test_a_version_that_does_not_load_is_not_copied_and_its_number_is_free_again(
    server, tmp_path, monkeypatch
):
    league = {"mode": "league", "league_interval": 1, "league_size": 2}
    with following(server, tmp_path, 10, **league) as (owner, player):
        write_broken(player / "11")
        owner.versions.announce(11)
        with monkeypatch.context() as patch:
            patch.setattr(tracker, "PATIENCE_SECONDS", 0)
            owner.poll_until(lambda versions: versions.refusal)
        assert (owner.versions.playing, held(player.with_name("opponent"))[-1]) == (10, 10)
        prune(player, 11)
        write_player(player / "12")
        owner.poll_until(lambda versions: versions.playing == 12)
        prune(player, 12)
        owner.poll_until(lambda versions: versions.playing == 10)

        write_player(player / "11")  # The server still lists the old error.
        owner.versions.announce(11)
        owner.poll_until(lambda versions: versions.awaited is None)
        assert (owner.versions.playing, owner.versions.refusal) == (11, None)
        owner.poll_until(lambda _: owner.lines("opponent").get(11))
        assert 12 not in owner.pins("opponent")


def test_a_learner_goes_back_to_what_is_loaded_and_is_told_of_what_is_not(
    server, tmp_path, monkeypatch
):
    with following(server, tmp_path, 20) as (owner, player):
        for version in (21, 22):
            write_player(player / str(version))
            owner.versions.announce(version)
            owner.poll_until(lambda versions: versions.awaited is None)
        owner.versions.announce(21)
        assert (owner.poll().playing, len(owner.versions.lineage.rollbacks)) == (21, 1)

        owner.versions.announce(20)
        monkeypatch.setattr(model_versions, "PATIENCE_SECONDS", 0)
        owner.poll_until(lambda versions: versions.awaited is None)
        assert "delete the versions above it" in owner.versions.refusal.cause
        prune(player, 22, 21)
        owner.poll_until(lambda versions: versions.playing == 20 and not versions.refusal)


def test_a_number_that_is_written_over_while_it_is_loaded_is_refused(server, tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "PATIENCE_SECONDS", 0)
    with following(server, tmp_path / "run", 30) as (owner, player):
        (player / "30/saved_model.pb").touch()
        assert (owner.poll().bad_version, list(owner.pins("player"))) == (None, [30])
        (write_player(tmp_path / "new", value=1) / "saved_model.pb").replace(
            player / "30/saved_model.pb"
        )
        owner.versions.announce(30)
        assert "still has the weights that this number had before" in owner.poll().refusal.cause
        assert 30 not in owner.pins("player")
