"""Which versions of a folder play, and what a rollback does to them."""

import os
import shutil

import pytest

from diplo_gen.models.inference.pins import Trouble
from diplo_gen.models.kernel.weights import read_weights, write_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, stamp_of
from diplo_gen.models.versions import sources, tracker
from diplo_gen.play.players import model_versions
from tests.commands import Background, wait_for
from tests.games import check_delivery
from tests.generator.running import generating
from tests.play.players import versions as foreign
from tests.play.players.owners import owner_of
from tests.play.players.versions import held, prune

LEAGUE = {"mode": "league", "league": "past", "league_interval": 1, "league_size": 3}
STORED = read_weights(BUNDLED["model-1"] / KERNEL_FILE)


@pytest.fixture
def models(tmp_path):
    publish(tmp_path / "models", 1)
    return tmp_path / "models"


@pytest.fixture
def impatient(monkeypatch):
    for module in (tracker, model_versions):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0)


def publish(base_path, *versions, line=0):
    """For the kernel, which starts no server. The digest is 100 x line + version."""
    for version in versions:
        folder = base_path / str(version)
        (folder / KERNEL_FILE).parent.mkdir(parents=True)
        (folder / "saved_model.pb").write_text(f"{version} of line {'I' * line}")
        declared = STORED.declared._replace(digest=100 * line + version)
        stored = STORED._replace(declared=declared, stamp=stamp_of(folder))
        write_weights(folder / KERNEL_FILE, stored)


def following(models, **hparams):
    return owner_of(models.with_name("run"), players=f"model:{models}", **hparams)


def learn(owner, models, *versions, line=0):
    for version in versions:
        publish(models, version, line=line)
        owner.versions.announce(version)
        assert (owner.poll().playing, owner.versions.awaited) == (version, None)
    owner.poll()  # It finds the last copy.


def digests(owner, name):
    pins = owner.pins(name)
    return sorted(pins[version].endpoint.address.stored.declared.digest for version in pins)


def test_a_version_is_copied_before_it_plays_so_it_may_be_pruned_at_once(models):
    with following(models, **LEAGUE) as owner:
        copies_when_told = []
        copies = models.with_name("run") / "opponents"
        owner.versions.listeners.append(lambda: copies_when_told.append(held(copies)))
        publish(models, 2)
        prune(models, 1)
        assert owner.poll().playing == 2
        assert copies_when_told == [[1, 2]]


def test_a_version_that_fails_in_a_game_gives_way_to_one_that_has_been_pruned(models):
    with following(models, **LEAGUE) as owner:
        learn(owner, models, 2)
        prune(models, 1)
        owner.versions.note_trouble(Trouble("it is not finite", owner.pins("player")[2].endpoint))
        versions = owner.poll()
        assert (versions.playing, versions.refusal) == (1, (2, "it is not finite"))
        assert (digests(owner, "opponent"), versions.lineage.rollbacks) == ([1], [])
        learn(owner, models, 3)
        assert (versions.refusal, versions.bad_version) == (None, None)


@pytest.mark.parametrize("how", ["deletes", "announces", "writes over"])
@pytest.mark.parametrize("restarts", [False, True])
def test_after_a_rollback_nothing_abandoned_is_seated_or_named_alike(models, how, restarts):
    def roll_back(owner):
        if how == "announces":
            owner.versions.announce(3)
        else:
            prune(models, 4, 5)
        if how == "writes over":  # So quickly that no poll sees them missing.
            publish(models, 4, 5, line=1)

    with following(models, **LEAGUE) as owner:
        learn(owner, models, 2, 3, 4, 5)
        assert owner.lines("opponent") == {3: 0, 4: 0, 5: 0}
        if how == "announces" or not restarts:
            roll_back(owner)
            owner.poll()
            assert not {4, 5} & {*digests(owner, "opponent"), *digests(owner, "player")}
    if restarts and how != "announces":
        roll_back(None)
    with following(models, **LEAGUE) as owner:
        if how != "writes over":
            assert owner.lines("player") == {3: 0}
            for version in (4, 5):
                shutil.rmtree(models / str(version), ignore_errors=True)
                learn(owner, models, version, line=1)
        assert owner.lines("player") == {5: 1}
        owner.poll_until(lambda _: len(owner.pins("opponent")) == 3)
        assert owner.lines("opponent") == {3: 0, 4: 1, 5: 1}
        assert digests(owner, "opponent") == [3, 104, 105]
        lineage = owner.versions.lineage
        assert [lineage.is_abandoned(version, 0) for version in (3, 4)] == [False, True]
        assert not lineage.is_abandoned(4, 1)


def test_a_learner_may_number_on_above_what_it_has_abandoned(models):
    with following(models, **LEAGUE) as owner:
        learn(owner, models, 2, 3)
        owner.versions.announce(1)
        assert owner.poll().playing == 1
        learn(owner, models, 4, line=1)
        assert digests(owner, "opponent") == [1, 104]


def test_an_announcement_that_comes_late_is_no_rollback(models):
    with following(models) as owner:
        learn(owner, models, 2)
        publish(models, 3, 4)
        owner.poll().announce(3)
        versions = owner.poll()
        assert (versions.playing, versions.awaited, versions.lineage.rollbacks) == (4, None, [])


def test_a_file_that_is_added_to_a_version_changes_nothing(models):
    with following(models) as owner:
        pins = owner.pins("player")
        (models / "1/scores.json").write_text("{}")
        owner.poll()
        assert owner.pins("player") == pins


def test_going_back_to_a_version_that_is_not_there_is_refused(models, impatient):
    with following(models) as owner:
        learn(owner, models, 5)
        owner.versions.announce(3)
        versions = owner.poll()
        assert (versions.playing, versions.awaited) == (5, None)
        assert "number on from 6" in versions.refusal.cause


def test_a_load_that_fails_is_held_against_the_version_only_if_that_lasts(models, monkeypatch):
    with following(models) as owner:
        publish(models, 2)
        whole = (models / "2" / KERNEL_FILE).read_bytes()
        (models / "2" / KERNEL_FILE).write_bytes(whole[:100])
        owner.versions.announce(2)
        versions = owner.poll()
        assert (versions.awaited, versions.refusal, versions.bad_version.version) == (2, None, 2)
        monkeypatch.setattr(tracker, "PATIENCE_SECONDS", 0)
        assert "is damaged" in owner.poll().refusal.cause
        (models / "2" / KERNEL_FILE).write_bytes(whole)
        owner.poll_until(lambda versions: versions.playing == 2)
        assert (versions.refusal, versions.bad_version) == (None, None)


def test_files_that_are_touched_or_slowly_copied_anew_change_nothing(models):
    with following(models, **LEAGUE) as owner:
        learn(owner, models, 2, 3, 4)
        owner.versions.announce(3)
        owner.poll()
        pins = owner.poll().pins
        for version in (2, 3, 4):
            file = models / f"{version}/saved_model.pb"
            whole = file.read_bytes()
            file.write_bytes(whole[:3])
            if version == 2:  # Its copy is compared with it.
                assert owner.versions._shelf._snapshots.find_outdated() == []
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sources.EmbeddedServerChild, "load", refuse_to_load)
                owner.poll()
            file.write_bytes(whole)
            owner.poll()
        assert (owner.poll().pins, owner.versions.bad_version) == (pins, None)
        assert len(owner.versions.lineage.rollbacks) == 1


def refuse_to_load(*_):
    """In place of TensorFlow, which would take long to say so."""
    raise sources.LoadError("it is cut short")


def test_other_weights_of_the_same_size_and_date_are_a_rollback(models, tmp_path):
    publish(tmp_path, 7)
    with following(models) as owner:
        for name in ("saved_model.pb", KERNEL_FILE):
            before = (models / "1" / name).stat()
            shutil.copyfile(tmp_path / "7" / name, models / "1" / name)
            os.utime(models / "1" / name, ns=(before.st_atime_ns, before.st_mtime_ns))
        owner.poll()
        assert (owner.lines("player"), digests(owner, "player")) == ({1: 1}, [7])


def test_files_that_change_as_they_load_are_loaded_again_before_they_play(models, monkeypatch):
    find_kernel_address = sources.find_kernel_address

    def find_and_replace(folder):
        monkeypatch.undo()
        address = find_kernel_address(folder)
        prune(models, 2)
        publish(models, 2, line=1)
        return address

    with following(models) as owner:
        publish(models, 2)
        monkeypatch.setattr(sources, "find_kernel_address", find_and_replace)
        owner.poll()
        owner.poll()
        assert (owner.lines("player"), digests(owner, "player")) == ({2: 0}, [102])


def test_a_rollback_counts_though_the_next_version_is_announced_as_it_loads(models, monkeypatch):
    find_kernel_address = sources.find_kernel_address

    def find_and_announce(folder):
        monkeypatch.undo()
        publish(models, 5, line=1)
        owner.versions.announce(5)
        return find_kernel_address(folder)

    with following(models, **LEAGUE) as owner:
        learn(owner, models, 2, 3, 4)
        monkeypatch.setattr(sources, "find_kernel_address", find_and_announce)
        owner.versions.announce(1)
        owner.poll_until(lambda _: 5 in owner.pins("opponent"))
        assert (owner.lines("player"), digests(owner, "opponent")) == ({5: 1}, [1, 105])


@pytest.mark.parametrize("write", [publish, pytest.param(foreign.publish, marks=pytest.mark.slow)])
def test_notes_beside_a_version_change_nothing_across_a_restart(tmp_path, write):
    write(tmp_path / "models", 1)
    with following(tmp_path / "models") as owner:
        kind = type(owner.pins("player")[1].endpoint.address)
    for name in ("scores.json", ".DS_Store"):
        (tmp_path / "models/1" / name).write_text("{}")
    with following(tmp_path / "models") as owner:
        assert owner.lines("player") == {1: 0}
        assert type(owner.pins("player")[1].endpoint.address) is kind


def test_the_files_that_an_onnx_graph_names_are_part_of_its_network(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x08location\x12\x0bweights.bin")
    stamps = []
    for name, text in (("weights.bin", "1"), ("notes.txt", "1"), ("weights.bin", "22")):
        (tmp_path / name).write_text(text)
        stamps.append(stamp_of(tmp_path))
    assert stamps[0] == stamps[1] != stamps[2]


def test_a_player_of_one_version_refuses_to_wait_for_another(models):
    with owner_of(models.with_name("run"), players=f"model:{models / '1'}") as owner:
        owner.versions.announce(2)
        versions = owner.poll()
        assert (versions.playing, versions.awaited) == (1, None)
        assert "a folder of versions" in versions.refusal.cause


@pytest.mark.slow
def test_a_server_that_starts_again_with_other_weights_has_rolled_back(tmp_path):
    foreign.publish(tmp_path / "player", 1, 2)
    flags = "model-server", "--model_name=player", f"--model_base_path={tmp_path / 'player'}"
    with Background(*flags, "--port=0") as server:
        address = server.read_line().split()[-1]
        with owner_of(tmp_path / "run", players="model", serving=address) as owner:
            server.process.kill()
            server.process.wait()
            owner.poll()
            (tmp_path / "player/1/model.onnx").replace(tmp_path / "player/2/model.onnx")
            with Background(*flags, f"--port={address.rpartition(':')[2]}"):
                owner.poll_until(lambda _: owner.lines("player") == {2: 1})


@pytest.mark.slow
def test_a_rollback_while_the_queue_is_full_repeats_no_phase(models, caplog):
    caplog.set_level("INFO")
    publish(models, 2)
    hparams = {"players": f"model:{models}", "games_per_worker": 1, "max_nb_years": 3}
    with generating(maxsize=1, update_phases=1, **hparams) as running:
        wait_for(running.games.full)
        prune(models, 2)
        wait_for(lambda: "gone back" in caplog.text)
        messages = [running.take()[1]]
        while messages[-1].is_partial_game:
            messages.append(running.take()[1])
    assert len(check_delivery(messages)) == 1
