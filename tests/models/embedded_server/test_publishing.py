import pytest

from diplo_gen import InputError, publish_version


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
