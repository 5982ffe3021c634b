"""A real Triton, with the files of serving/triton, in a network namespace of its own."""

import re

import pytest

from diplo_gen import VersionError
from diplo_gen.learning.checking.check import check_player
from diplo_gen.models.versions import tracker
from tests.commands import ROOT
from tests.games import run
from tests.generator.ray_cluster import IS_ISOLATED, rerun_isolated
from tests.models.inference.test_fixed_shapes import play_many
from tests.onnx_models import write_player
from tests.play.players.owners import owner_of
from tests.server.servers import Server, versions_in
from tests.triton_server import TRITON_VENV, triton_process

pytestmark = pytest.mark.slow

FILES = ROOT / "serving/triton"
NOTE_SHAPES = """
answer = TritonPythonModel._answer

def note_and_answer(self, request):
    with open({log!r}, "a") as log:
        print(sorted((tensor.name(), tensor.shape()) for tensor in request.inputs()), file=log)
    return answer(self, request)

TritonPythonModel._answer = note_and_answer
"""


def shapes_log(folder):
    return folder.parent.with_name("shapes")


def publish(folder, version, is_torn=False, **options):
    written = write_player(folder.parent.with_name("written") / str(version), **options)
    noting = NOTE_SHAPES.format(log=str(shapes_log(folder)))
    (written / "model.py").write_text((FILES / "model.py").read_text() + noting)
    if is_torn:
        (written / "model.onnx").write_bytes(b"torn")
    written.rename(folder / str(version))


if not IS_ISOLATED:

    @pytest.mark.skipif(not TRITON_VENV, reason="TRITON_VENV names no environment with Triton")
    def test_all_of_this_holds_on_triton():
        result = rerun_isolated(__file__)
        assert result.returncode == 0, result.stdout + result.stderr
        assert re.search(r"\d passed", result.stdout)

else:

    @pytest.fixture(scope="module")
    def triton(tmp_path_factory):
        """The model's folder and the address. This build has only the Python backend."""
        scratch = tmp_path_factory.mktemp("triton")
        folder = scratch / "models/player"
        folder.mkdir(parents=True)
        config = (FILES / "config.pbtxt").read_text().replace('"onnxruntime"', '"python"')
        (folder / "config.pbtxt").write_text(config)
        publish(folder, 1)
        with triton_process(folder.parent, scratch) as server:
            yield folder, f"kserve://{server.address}"

    def test_a_seed_gives_the_embedded_servers_games_in_many_shapes_or_in_twelve(triton):
        folder, address = triton
        players = ["model"] * 5 + ["search"] * 3
        expected = run(play_many([f"{player}:{folder}" for player in players]))
        for is_fixed in (False, True):
            shapes_log(folder).write_text("")
            games = run(play_many(players, serving=address, fixed_shapes=is_fixed))
            assert [game.phases for game in games] == [game.phases for game in expected]
            nb_shapes = len(set(shapes_log(folder).read_text().splitlines()))
            assert (0 < nb_shapes <= 12) == is_fixed

    def test_requests_get_smaller_until_triton_takes_them(triton, caplog):
        run(play_many(["model"] * 80, serving=triton[1], batch_size=80, max_nb_years=1))
        assert "refuses a request as too large" in caplog.text

    def test_it_passes_check_with_requests_as_large_as_it_takes(triton):
        (findings,) = check_player("model", {"serving": triton[1]})
        assert (findings.failed, findings.boards_per_second > 0) == ([], True)

    def test_play_goes_on_to_a_new_version_and_back_from_a_bad_one(triton, tmp_path):
        folder, address = triton
        flags = {"nb_transitions_per_update": 200, "record": "compact", "workers": 1}
        with (
            Server(tmp_path, players="model", serving=address, **flags) as generator,
            generator.stream() as stream,
        ):

            def read_until(version):
                while versions_in(stream.read_quota()[-1:]) != {version}:
                    stream.new_version()

            read_until(1)
            publish(folder, 2, scale=2)
            stream.new_version(2)
            read_until(2)
            publish(folder, 3, scale=float("nan"))
            with pytest.raises(VersionError, match=r"version 3 .* not finite"):  # noqa: PT012
                stream.new_version(3)
                while stream.read_quota():
                    stream.new_version()
            stream.new_version()
            read_until(2)

    def test_a_version_that_does_not_load_is_refused_with_tritons_reason(
        triton, tmp_path, monkeypatch
    ):
        folder, address = triton
        monkeypatch.setattr(tracker, "PATIENCE_SECONDS", 0)
        publish(folder, 4)
        with owner_of(tmp_path, players="model", serving=address) as owner:
            owner.poll_until(lambda versions: versions.playing == 4)
            publish(folder, 5, is_torn=True)
            owner.versions.announce(5)
            owner.poll_until(lambda versions: versions.refusal)
            assert owner.versions.playing == 4
            assert "it does not load" in owner.versions.refusal.cause
