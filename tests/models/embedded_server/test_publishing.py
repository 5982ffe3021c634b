import shutil

import pytest

from diplo_gen import InputError, publish_version
from diplo_gen.models.model_folders import (
    mark_version,
    prune_versions,
    weights_digest,
)


def publish(base, version, keep=None, name="model.onnx"):
    with publish_version(base, version, keep) as folder:
        (folder / name).write_text(str(version))
        assert not (base / str(version) / name).exists()


def names_in(base):
    return sorted(path.name for path in base.iterdir())


def test_a_version_appears_whole_and_only_the_highest_are_kept(tmp_path):
    for version in (8, 9, 10, 11):
        publish(tmp_path / "new", version, keep=3)
    assert names_in(tmp_path / "new") == ["10", "11", "9"]
    assert (tmp_path / "new/11/model.onnx").read_text() == "11"


def test_a_failure_publishes_and_prunes_nothing(tmp_path):
    publish(tmp_path, 1)
    with pytest.raises(FileNotFoundError):
        publish(tmp_path, 2, keep=1, name="no/such/folder")
    with pytest.raises(InputError, match="not published"):
        publish(tmp_path, 2, keep=1, name="weights.bin")
    with pytest.raises(InputError, match="keep"):
        publish(tmp_path, 2, keep=0)
    assert names_in(tmp_path) == ["1"]


def test_only_what_was_published_here_and_is_unchanged_is_pruned(tmp_path):
    base = tmp_path / "models"
    publish(tmp_path / "another", 3)
    for version in (5, 6, 7):
        publish(base, version)
    (base / "1").mkdir()
    (base / "1/model.onnx").write_text("the user's own")
    shutil.copytree(base / "5", base / "2")
    shutil.copytree(tmp_path / "another/3", base / "3")
    shutil.copytree(base / "5", base / "100")
    (base / "6/notes.txt").write_text("this one was good")
    publish(base, 8, keep=2)
    assert names_in(base) == ["1", "100", "2", "3", "6", "7", "8"]


def test_a_writer_prunes_only_its_own_versions_and_spares_those_it_names(tmp_path):
    for version, writer in enumerate("abaaa"):
        (tmp_path / str(version)).mkdir()
        mark_version(tmp_path / str(version), writer)
    prune_versions(tmp_path, "a", keep=1, spare={2})
    assert names_in(tmp_path) == ["1", "2", "4"]


def test_a_digest_covers_weights_behind_a_linked_folder(tmp_path):
    digests = set()
    for name in ("a", "b"):
        (tmp_path / name / "1").mkdir(parents=True)
        (tmp_path / name / "store").mkdir()
        (tmp_path / name / "store/weights").write_text(name)
        (tmp_path / name / "1/variables").symlink_to("../store")
        digests.add(weights_digest(tmp_path / name / "1"))
    assert len(digests) == 2
