"""Polling, version policies, labels and config reload."""

import re
import shutil
import threading
import weakref

import pytest

from diplo_gen import InputError
from diplo_gen.models.embedded_server.saved_model import SavedModelLoader
from tests.commands import wait_for
from tests.model_servers import embedded_only
from tests.models.embedded_server.servers import ONE, config_text, model_server, refusal
from tests.saved_models import write_scaler

NO_BASE_PATH = "cannot read|Could not find base path"
ALL = "model_version_policy { all {} }"


def labelled(**labels):
    lines = [f'version_labels {{ key: "{name}" value: {it} }}' for name, it in labels.items()]
    return " ".join([ALL, *lines])


@pytest.fixture
def base(tmp_path):
    for version in (1, 2, 3):
        write_scaler(tmp_path / "player", version)
    return tmp_path / "player"


def config_flag(base, more):
    (base.parent / "models.config").write_text(config_text(player=(base, more)))
    return f"--model_config_file={base.parent / 'models.config'}"


def available(stubs):
    return [version for version, state in stubs.states().items() if state == "AVAILABLE"]


def test_the_highest_number_is_served_and_other_names_are_ignored(base):
    write_scaler(base, 10).rename(base / "0010")
    write_scaler(base, 11).rename(base / "11.partial")
    with model_server(f"--model_base_path={base}") as stubs:
        assert (stubs.scale(), stubs.states()) == (10, {10: "AVAILABLE"})


@embedded_only("it holds up a load from inside the server")
def test_the_old_version_answers_while_the_new_one_loads_and_is_then_freed(base, monkeypatch):
    may_load, runtimes, load = threading.Semaphore(1), [], SavedModelLoader.load

    def held_load(*arguments):
        may_load.acquire(timeout=60)
        runtime = load(*arguments)
        runtimes.append(weakref.ref(runtime))
        return runtime

    monkeypatch.setattr(SavedModelLoader, "load", held_load)
    with model_server(f"--model_base_path={base}", "--enable_batching") as stubs:
        write_scaler(base, 4)
        wait_for(lambda: stubs.states() == {4: "LOADING", 3: "AVAILABLE"})
        assert (stubs.scale(), refusal(stubs.scale, version=4)) == (3, "NOT_FOUND")
        may_load.release()
        wait_for(lambda: stubs.states() == {4: "AVAILABLE", 3: "END"})
        assert (stubs.scale(), refusal(stubs.scale, version=3)) == (4, "NOT_FOUND")
        wait_for(lambda: runtimes[0]() is None)


def test_a_broken_version_ends_with_its_error_and_the_old_one_goes_on(base):
    retries = ["--max_num_load_retries=2", "--load_retry_interval_micros=1000"]
    with model_server(f"--model_base_path={base}", *retries) as stubs:
        (base / "4").mkdir()
        wait_for(lambda: stubs.states() == {4: "END", 3: "AVAILABLE"})
        (status,) = stubs.statuses(version=4)
        assert status.status.error_code
        assert f"{base}/4" in status.status.error_message
        assert stubs.scale() == 3
        write_scaler(base, 5)
        wait_for(lambda: stubs.states() == {5: "AVAILABLE", 4: "END", 3: "END"})


def test_a_version_that_was_caught_half_copied_is_tried_again(base, tmp_path):
    retries = ["--max_num_load_retries=10000", "--load_retry_interval_micros=50000"]
    with model_server(f"--model_base_path={base}", *retries) as stubs:
        (base / "4").mkdir()
        wait_for(lambda: re.search("cannot load version 4|4} failed", stubs.read_log()))
        shutil.move(write_scaler(tmp_path, 4) / "saved_model.pb", base / "4")
        wait_for(lambda: stubs.scale() == 4)


def test_deleting_a_version_unloads_it_but_losing_the_base_path_does_not(base, tmp_path):
    with model_server(f"--model_base_path={base}") as stubs:
        shutil.rmtree(base / "3")
        wait_for(lambda: stubs.scale() == 2)
        base.rename(tmp_path / "away")
        wait_for(lambda: re.search(NO_BASE_PATH, stubs.read_log()))
        assert stubs.scale() == 2
        base.mkdir()
        wait_for(lambda: not available(stubs))
        assert refusal(stubs.scale) == "NOT_FOUND"


def test_one_missing_base_path_stops_the_polling_of_all(base, tmp_path):
    other = write_scaler(tmp_path / "other", 1).parent
    (tmp_path / "models.config").write_text(config_text(player=(base, ""), other=(other, "")))
    with model_server(f"--model_config_file={tmp_path / 'models.config'}") as stubs:
        other.rename(tmp_path / "away")
        wait_for(lambda: re.search(NO_BASE_PATH, stubs.read_log()))
        write_scaler(base, 4)
        stubs.reload(
            config_text(player=(base, ""), other=(other, ""))
        )  # It polls before it answers.
        assert stubs.scale() == 3
        (tmp_path / "away").rename(other)
        wait_for(lambda: stubs.scale() == 4)


def test_the_status_lists_every_version_that_was_ever_loaded(tmp_path):
    for version in range(1, 21):
        write_scaler(tmp_path / "player", version)
    with model_server(config_flag(tmp_path / "player", ALL)) as stubs:
        wait_for(lambda: len(available(stubs)) == 20)
        stubs.reload(config_text(player=(tmp_path / "player", "")))
        ended = dict.fromkeys(range(1, 20), "END")
        wait_for(lambda: stubs.states() == ended | {20: "AVAILABLE"})


@embedded_only("which of its versions is ready first is a race")
def test_the_ports_open_once_one_version_is_ready(base, monkeypatch):
    may_load, load = threading.Semaphore(1), SavedModelLoader.load
    monkeypatch.setattr(
        SavedModelLoader, "load", lambda *given: may_load.acquire(timeout=5) and load(*given)
    )
    with model_server(config_flag(base, ALL)) as stubs:
        assert available(stubs) == [3]
        may_load.release(2)
        wait_for(lambda: available(stubs) == [3, 2, 1])


def test_a_loaded_number_keeps_its_weights_until_the_server_has_seen_it_go(base, tmp_path):
    def factor():
        return stubs.predict({"x": ONE}, version=3)["y"].item()

    other = write_scaler(tmp_path / "other", 3, scale=30)
    with model_server(config_flag(base, ALL)) as stubs:
        wait_for(lambda: 3 in available(stubs))
        shutil.copy(other / "saved_model.pb", base / "3")
        write_scaler(base, 4)
        wait_for(lambda: 4 in available(stubs))
        assert factor() == 3
        shutil.rmtree(base / "3")
        wait_for(lambda: stubs.states()[3] == "END")
        other.rename(base / "3")
        wait_for(lambda: 3 in available(stubs))
        assert factor() == 30


def test_start_up_waits_for_a_first_version(tmp_path):
    threading.Timer(0.3, write_scaler, [tmp_path, 7]).start()
    with model_server(f"--model_base_path={tmp_path}") as stubs:
        assert stubs.scale() == 7


@pytest.mark.parametrize(
    ("policy", "before", "after"),
    [
        ("latest { num_versions: 2 }", [3, 2], [4, 3]),
        ("all {}", [3, 2, 1], [4, 3, 2, 1]),
        ("specific { versions: [1, 4] }", [1], [4, 1]),
    ],
)
def test_a_policy_picks_the_versions(base, policy, before, after):
    with model_server(config_flag(base, f"model_version_policy {{ {policy} }}")) as stubs:
        wait_for(lambda: available(stubs) == before)
        assert [stubs.scale(version=version) for version in before] == before
        write_scaler(base, 4)
        wait_for(lambda: available(stubs) == after)
        assert stubs.scale() == 4


def test_a_label_may_only_name_an_available_version(base):
    with pytest.raises(InputError, match=r"not (currently )?available"):
        model_server(config_flag(base, labelled(stable=1))).__enter__()
    with model_server(config_flag(base, ALL)) as stubs:
        wait_for(lambda: 2 in available(stubs))
        stubs.reload(config_text(player=(base, labelled(stable=2))))
        assert stubs.scale(label="stable") == 2
        too_early = config_text(player=(base, labelled(stable=2, canary=9)))
        assert refusal(stubs.reload, too_early) == "FAILED_PRECONDITION"
        assert refusal(stubs.scale, label="canary") == "INVALID_ARGUMENT"


def test_a_flag_lets_a_new_label_name_a_coming_version_but_not_a_moved_one(base):
    flag = "--allow_version_labels_for_unavailable_models"
    with model_server(config_flag(base, labelled(stable=1, canary=9)), flag) as stubs:
        wait_for(lambda: 1 in available(stubs))
        assert stubs.scale(label="stable") == 1
        assert refusal(stubs.scale, label="canary") == "NOT_FOUND"
        moved = config_text(player=(base, labelled(stable=9)))
        assert refusal(stubs.reload, moved) == "FAILED_PRECONDITION"


def test_a_reload_replaces_the_whole_list_and_returns_when_new_models_answer(base):
    with model_server(f"--model_base_path={base}", "--max_num_load_retries=0") as stubs:
        assert stubs.reload(config_text(opponent=base)).status.error_code == 0
        assert stubs.scale(model="opponent") == 3
        wait_for(lambda: stubs.states() == {3: "END"})
        assert refusal(stubs.scale) == "NOT_FOUND"
        (base / "4").mkdir()
        assert refusal(stubs.reload, config_text(broken=base)) == "UNKNOWN"


@embedded_only("it never answers such a reload")
def test_without_polling_a_reload_cannot_add_a_model(base):
    with model_server(f"--model_base_path={base}", "--file_system_poll_wait_seconds=0") as stubs:
        assert refusal(stubs.reload, config_text(opponent=base)) == "FAILED_PRECONDITION"
        assert stubs.reload(config_text(player=base)).status.error_code == 0
        assert stubs.scale() == 3


def test_a_bad_reload_is_refused_and_changes_nothing(base):
    good = config_text(a=base, b=base)
    with model_server(f"--model_base_path={base}") as stubs:
        for text in (
            "",
            "custom_model_config {}",
            config_text(a="relative"),
            good.replace('name: "b"', 'name: "a"'),
            good.replace('"tensorflow"', '"other"'),
            good.replace('model_platform: "tensorflow"', ""),
        ):
            assert refusal(stubs.reload, text) == "INVALID_ARGUMENT"
        assert stubs.scale() == 3


def test_the_config_file_is_read_again_and_a_bad_one_is_passed_over(base):
    flags = [config_flag(base, ""), "--model_config_file_poll_wait_seconds=1"]
    with model_server(*flags, "--model_name=overridden") as stubs:
        (base.parent / "models.config").write_text("model_config_list {")
        wait_for(lambda: re.search("config stays|Failed to read Model", stubs.read_log()))
        assert stubs.scale() == 3
        config_flag(base, ALL)
        wait_for(lambda: available(stubs) == [3, 2, 1])
