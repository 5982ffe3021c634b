import json
from collections import Counter

import pytest

from diplo_gen import InputError, ReplayClient, make_batch
from tests.commands import wait_for
from tests.server.servers import Server, drain


def assert_frequencies(replay, chances, **options):
    """By a chi-squared test, at five standard deviations."""
    drawn = replay.sample_stretches(5000, seed=1, **options)
    assert all(it.probability == pytest.approx(chances[it.key]) for it in drawn)
    counts, expected = (
        Counter(it.key for it in drawn),
        {k: 5000 * p for k, p in chances.items() if p},
    )
    assert counts.keys() <= expected.keys()
    misfit = sum((counts[key] - own) ** 2 / own for key, own in expected.items())
    assert misfit < len(expected) + 5 * (2 * len(expected)) ** 0.5


@pytest.mark.slow
def test_stretches_come_as_often_as_their_priorities_say_also_after_a_restart(tmp_path):
    with (
        Server(tmp_path) as server,
        server.stream() as stream,
        ReplayClient(server.address) as replay,
    ):
        items = drain(stream)
        priorities = {item.offset: number % 4 for number, item in enumerate(items)}
        chances = {key: own / sum(priorities.values()) for key, own in priorities.items()}
        assert replay.update_priorities(priorities) == len(items)
        assert_frequencies(replay, dict.fromkeys(priorities, 1 / len(items)))
        assert_frequencies(replay, chances, by_priority=True)
        newest = replay.sample_stretches(100, last_phases=len(make_batch(items[-3:])))
        assert {it.zlib for it in newest} == {it.zlib for it in items[-3:]}

        first = items[0].offset
        for bad, cause in (
            ({10**9: 1}, "unknown key"),
            ({first: -1}, "-1"),
            ({first: 1e999}, "inf"),
            ({first: float("nan")}, "nan"),
        ):
            with pytest.raises(InputError, match=cause):
                replay.update_priorities({items[1].offset: 99} | bad)
        stream.commit()  # It is synced with the priorities before it.
    with Server(tmp_path) as server, ReplayClient(server.address) as replay:
        assert_frequencies(replay, chances, by_priority=True)


@pytest.mark.slow
def test_an_outlier_weighs_only_while_it_stands_and_is_in_the_window(tmp_path):
    def chances(**options):
        drawn = replay.sample_stretches(300, seed=1, by_priority=True, **options)
        return sorted({round(it.probability * it.nb_stretches, 6) for it in drawn})

    def next_quota():
        stream.new_version()
        return stream.read_quota()

    with (
        Server(tmp_path, record="compact", nb_transitions_per_update=300) as server,
        server.stream() as stream,
        ReplayClient(server.address) as replay,
    ):
        keys = [item.offset for item in drain(stream)]
        replay.update_priorities(dict.fromkeys(keys, 0.05) | {keys[0]: 5000})
        newer = [item.offset for item in next_quota()]
        drawn = replay.sample_stretches(300, seed=1, by_priority=True)
        assert {it.key for it in drawn} == {keys[0], *newer}  # New ones have the highest.

        replay.update_priorities({keys[0]: 0.05})
        assert chances() == [1]
        next_quota()
        assert chances() == [1]

        replay.update_priorities({keys[0]: 5000})
        items = next_quota()
        replay.update_priorities({items[0].offset: 0.05})
        assert chances(last_phases=len(make_batch(items))) == [1]


@pytest.mark.slow
def test_a_stretch_that_the_disk_budget_drops_leaves_no_key(tmp_path):
    with (
        Server(tmp_path, max_disk_gb=0.002) as server,
        server.stream() as stream,
        ReplayClient(server.address) as replay,
    ):
        key = stream.read(60).offset
        assert replay.update_priorities({key: 1e9}) == 1
        for _ in range(8):
            stream.read_quota()
            stream.commit()
            stream.new_version()
        assert replay.update_priorities({key: 1e9}) == 0
        drawn = replay.sample_stretches(200, by_priority=True)
        assert key not in {it.key for it in drawn}


def test_a_learners_metrics_are_shown_as_text_and_their_number_is_bounded(tmp_path):
    name = '<b a="1">\\loss'
    with Server(tmp_path) as server, server.stream() as stream:
        stream.log_metrics({name: 0.25})
        wait_for(lambda: f"{json.dumps(name)}}} 0.25" in server.get("/metrics"))
        with pytest.raises(InputError, match="64"):
            stream.log_metrics({f"loss {number}": 1 for number in range(64)})
        with pytest.raises(InputError, match="numbers"):
            stream.log_metrics({"loss": "low"})


def test_no_number_that_is_not_finite_is_stored(tmp_path):
    def refuse(name):
        pytest.fail(f"{name} is stored")

    with Server(tmp_path) as server, server.stream() as stream:
        stream.log_metrics({"sound": 1.797e308, "lost": float("nan"), "burst": float("-inf")})
        for hparams in (
            {"temperature": float("nan")},
            {"nb_transitions_per_update": float("inf")},
            {"start_strategy": {"beginning": float("inf")}},
            {"start_strategy": "beginning=nan"},
        ):
            with pytest.raises(InputError):
                stream.set_hparams(hparams)
        stream.set_hparams({"temperature": 0.5})
        server.process.terminate()
        server.finish()
    lines = [line for path in tmp_path.glob("*.jsonl") for line in path.read_text().splitlines()]
    stored = [
        json.loads(text, parse_constant=refuse)
        for text in (*lines, (tmp_path / "run.json").read_text())
    ]
    assert any("learner/sound" in fields for fields in stored)
