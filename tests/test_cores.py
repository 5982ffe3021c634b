import math
import os

import pytest

from diplo_gen.base import processes

OLD = {"cpu/cpu.cfs_period_us": "100000", "cpu/job/cpu.cfs_period_us": "50000"}


@pytest.mark.parametrize(
    ("listed", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "max 100000"}, 2),
        ("0::/job", {"cpu.max": "800000 100000", "job/cpu.max": "300000 100000"}, 3),
        ("0::/job", {"other/cpu.max": "100000 100000"}, math.inf),
        ("3:cpu,cpuacct:/", OLD | {"cpu/cpu.cfs_quota_us": "-1"}, math.inf),
        ("3:cpu,cpuacct:/job", OLD | {"cpu/job/cpu.cfs_quota_us": "200000"}, 4),
        ("3:cpu:/docker/1f", OLD | {"cpu/cpu.cfs_quota_us": "50000"}, 0.5),
        ("3:memory:/job", OLD | {"cpu/job/cpu.cfs_quota_us": "200000"}, math.inf),
    ],
)
def test_the_quota_is_the_least_from_the_processs_cgroup_up(tmp_path, listed, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": listed}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert processes.cpu_quota(tmp_path) == quota


@pytest.mark.parametrize(("quota", "nb_cores"), [(0.1, 1), (2.5, 3), (6, 4), (math.inf, 4)])
def test_cores_are_within_both_the_quota_and_the_affinity(monkeypatch, quota, nb_cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6}, raising=False)
    monkeypatch.setattr(processes, "cpu_quota", lambda: quota)
    assert processes.count_cores() == nb_cores
