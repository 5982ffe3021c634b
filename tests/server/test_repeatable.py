"""With `repeatable`, a seed and the learner's versions decide the stream."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from diplo_gen import InputError, ReplayClient, as_hparams, proto_to_zlib
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.run_spec import RunSpec, settle_hparams
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.models.model_folders import BUNDLED
from tests.commands import wait_for
from tests.games import play
from tests.onnx_models import write_onnx
from tests.server.servers import Server, count, versions_in

QUOTA, NB_QUOTAS = 200, 6
SMALL = {
    "repeatable": True,
    "nb_transitions_per_update": QUOTA,
    "max_nb_years": 3,
    "record": "compact",
    "games_per_worker": None,
}


def publish_bundled(folder):
    staging = shutil.copytree(BUNDLED[f"model-{1 + int(folder.name) % 2}"], folder.with_name("new"))
    staging.rename(folder)


def publish_fickle(folder):
    """Its logits depend on the number of boards in the request, as rounding does in real ones."""
    nodes = [
        helper.make_node("Shape", ["candidates"], ["nb_boards"], end=1),
        helper.make_node("Cast", ["nb_boards"], ["more"], to=onnx.TensorProto.INT32),
        helper.make_node("Add", ["more", "version"], ["modulus"]),
        helper.make_node("Mod", ["candidates", "modulus"], ["small"]),
        helper.make_node("Cast", ["small"], ["logits"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Cast", ["builds_due"], ["values"], to=onnx.TensorProto.FLOAT),
    ]
    outputs = dict.fromkeys(("logits", "values"), ("float32", (None, None)))
    write_onnx(folder, NATIVE_SIGNATURE.inputs, outputs, nodes, version=np.int32(folder.name))


def content_of(items, run_folder):
    """All but the names that come from the run's folder."""
    run_id = items[0].game_id.rpartition("-")[0]
    texts = [str(item.game).replace(run_id, "").replace(str(run_folder), "") for item in items]
    return [*zip([item.offset for item in items], texts, strict=True)]


class Learner:
    """Version n + 1 follows quota n. It keeps the newest two."""

    def __init__(self, folder, publish, **flags):
        self.folder, self._publish = folder, publish
        self._flags = SMALL | {"players": f"model:{folder}/models"} | flags
        self.quotas, self.positions = [], [None]
        (folder / "models").mkdir(parents=True)
        publish(folder / "models/1")

    def serve(self, workers):
        return Server(self.folder / "run", **self._flags, workers=workers)

    def learn(self, server, nb_quotas, announces=True):
        with server.stream(position=self.positions[-1]) as stream:
            for _ in range(nb_quotas):
                self.quotas.append(stream.read_quota())
                self.positions.append(stream.position)
                version = len(self.quotas) + 1
                if not (self.folder / f"models/{version}").exists():
                    self._publish(self.folder / f"models/{version}")
                shutil.rmtree(self.folder / f"models/{version - 2}", ignore_errors=True)
                if announces:
                    stream.new_version(version)

    def content(self):
        return [content_of(items, self.folder) for items in self.quotas]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("publish", "flags"),
    [
        (publish_bundled, {"mode": "league", "league_interval": 2, "league_size": 2}),
        (publish_fickle, {}),
    ],
)
def test_workers_and_kills_change_no_quota_and_play_is_one_version_behind(tmp_path, publish, flags):
    calm, troubled = (Learner(tmp_path / name, publish, **flags) for name in "ab")
    with calm.serve(workers=1) as server:
        calm.learn(server, NB_QUOTAS)
    with troubled.serve(workers=2) as server:
        troubled.learn(server, 1)
        server.workers()[0].kill()
        troubled.learn(server, 1, announces=False)  # It is killed before that call.
        troubled.learn(server, 1)
    with troubled.serve(workers=1) as server:
        del troubled.quotas[-1], troubled.positions[-1]  # It goes back to an older checkpoint.
        troubled.learn(server, NB_QUOTAS - 2)
    assert troubled.content() == calm.content()
    for number, items in enumerate(calm.quotas, 1):
        assert count(items[:-1]) < QUOTA <= count(items)
        newest = max(1, number - 1)
        assert max(versions_in(items)) == newest
        for game in (item.game for item in items):
            phases = game.phases[game.start_phase_ix : -1]
            own = {
                it.model_versions.get(power, newest)
                for it in phases
                for power in game.learner_powers
            }
            assert own == {newest}
    assert any(item.game.done_reason for items in calm.quotas for item in items)


@pytest.mark.slow
def test_calls_that_would_not_repeat_are_refused_by_name(tmp_path):
    with (
        Server(tmp_path, **SMALL) as server,
        server.stream() as stream,
        ReplayClient(server.address) as replay,
    ):
        for cause, call in {
            "replay": lambda: replay.sample(1),
            "sampling": lambda: replay.sample_stretches(1),
            "outside game": lambda: replay.save(play("hold")),
            "hparams": lambda: stream.set_hparams({"temperature": 2}),
        }.items():
            with pytest.raises(InputError, match=f"{cause}.* cannot go with repeatable"):
                call()
        stream.read_quota()
        stream.read_quota()
        with pytest.raises(InputError, match="version 100 follows 2 quotas"):
            stream.new_version(100)
        assert wait_for(lambda: server.status()["at_rest"] and server.status())["quotas_cut"] == 2


@pytest.mark.parametrize(
    ("key", "value", "name"),
    [
        ("update_interval", 1, "update_interval"),
        ("max_policy_lag", 2, "max_policy_lag"),
        ("quotas_ahead", 2, "quotas_ahead"),
        ("serving", "localhost:1", "serving"),
        ("start_strategy", "beginning=1,own_games=1", "own_games"),
    ],
)
def test_a_setting_that_would_not_repeat_is_refused_by_name(key, value, name):
    with pytest.raises(InputError, match=f"{name}.* cannot go with repeatable"):
        RunSpec("", as_hparams({"repeatable": True, "seed": 1, key: value})).make_setup()


def test_a_restart_drops_what_no_reader_was_told_of_and_keeps_the_settings(tmp_path):
    hparams = {"repeatable": True, "seed": 1, "players": ["hold"]}
    game = play("hold")
    with RunFolder(tmp_path) as folder:
        folder.update_manifest(hparams=hparams)
        folder.begin_stream()
        folder.append(item_of(game, proto_to_zlib(game), 0))
    (path,) = (tmp_path / "games").iterdir()
    record = path.read_bytes()
    path.write_bytes(2 * record)  # The second was written, and the kill came before the commit.
    with RunFolder(tmp_path) as folder:
        assert (folder.index.totals.offset, path.read_bytes()) == (1, record)
        assert settle_hparams(folder, {"workers": 3}).workers == 3
        with pytest.raises(InputError, match="started with nb_transitions_per_update"):
            settle_hparams(folder, {"nb_transitions_per_update": 5})
