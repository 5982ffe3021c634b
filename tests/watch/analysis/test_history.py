import pytest

from diplo_gen.data.store.history import CounterHistory
from diplo_gen.watch.analysis.curves import phases_per_second
from diplo_gen.watch.analysis.throughput import find_limit, rates_between, rates_until


def sample(seconds, session=0, **figures):
    return {"time": seconds, "session": session, "seconds": seconds, "workers": 2} | figures


def test_a_long_history_stays_small_and_a_reader_keeps_up_with_its_thinning(tmp_path):
    writer, reader = CounterHistory(tmp_path), CounterHistory(tmp_path)
    for n in range(4000):
        writer.append(sample(2 * n, session=n // 1500, phases=10 * n))
        if n % 97 == 0:
            assert reader.read()[-1]["phases"] == 10 * n
    samples = reader.read()
    assert samples == CounterHistory(tmp_path).read()
    assert len(samples) < 1600
    assert [own["seconds"] for own in samples[-300:]] == list(range(7400, 8000, 2))
    assert {0, 2998, 3000} <= {own["seconds"] for own in samples}
    assert list(phases_per_second(samples, 100).values()) == pytest.approx([5] * 80)


def test_damaged_and_torn_lines_are_passed_over(tmp_path):
    CounterHistory(tmp_path).append(sample(0))
    with (tmp_path / "history.jsonl").open("ab") as file:
        file.write(b'[]\n\xff\n{"time": "x"}\n{"time": NaN, "session": 0, "seconds": 0}\n{"ti')
    assert CounterHistory(tmp_path).read() == [sample(0)]
    CounterHistory(tmp_path).append(sample(2))
    assert CounterHistory(tmp_path).read() == [sample(0), sample(2)]


def test_a_rate_never_spans_a_restart():
    samples = [
        sample(0, games=0),
        sample(2, games=2),
        sample(2, 1, games=90),
        sample(4, 1, games=96),
    ]
    rates = [rates_until(samples, end, 30)["games_per_second"] for end in range(4)]
    assert rates == [None, 1, None, 3]


ASKING = {"batches": 100, "boards": 6400, "model_seconds": 19}
READING = {"learner": {"connections": 1}}


@pytest.mark.parametrize(
    ("gains", "status", "limited_by", "setting"),
    [
        ({"worker_cpu_seconds": 19}, {}, "workers", "Raise `workers`"),
        ({"worker_cpu_seconds": 8}, {}, "workers", "Lower `workers`"),
        (ASKING | {"worker_cpu_seconds": 19}, {}, "workers", "Raise `workers`"),
        (ASKING | {"worker_cpu_seconds": 4}, {}, "model", "`batch_size`"),
        (ASKING | {"worker_cpu_seconds": 4}, {"games_in_play": 20}, "model", "`games_per_worker`"),
        ({}, {"batches": 5}, "model", "stopped answering"),
        ({"paused_seconds": 7, "worker_cpu_seconds": 6}, {}, "learner", "70% of the time"),
        ({"paused_seconds": 3, "worker_cpu_seconds": 13}, {"paused": True}, "workers", "Raise"),
        ({"worker_cpu_seconds": 19}, {"paused": True, "consumers": {}}, "learner", "none is"),
        ({"paused_seconds": 10}, {"disk_held_by": "slow"}, "learner", "`max_disk_gb`"),
    ],
)
def test_the_limit_is_where_the_time_goes(gains, status, limited_by, setting):
    usual = {
        "workers": 2,
        "games_in_play": 512,
        "hparams": {"batch_size": 64},
        "consumers": READING,
    }
    limit = find_limit(rates_between(sample(0), sample(10, **gains)), usual | status, True)
    assert limit.limited_by == limited_by
    assert setting in limit.advice
