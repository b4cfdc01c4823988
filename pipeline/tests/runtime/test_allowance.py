import loky
import pytest

from ligate.runtime import allowance, measurements


@pytest.mark.parametrize(
    ("groups", "files", "variables", "workers"),
    [
        ("0::/", {"memory.max": "max", "cpu.weight": "100"}, {}, 96),
        ("0::/", {"cpu.weight": "1"}, {}, 96),
        ("0::/", {"cpu.weight": "157"}, {}, 4),
        ("0::/", {"cpu.weight": "157", "memory.max": str(4 << 30)}, {}, 2),
        ("0::/slurm/job/step", {"slurm/job/memory.max": str(8 << 30), "slurm/job/step/memory.max": "max"}, {}, 4),
        ("4:memory:/docker/1\n3:cpu,cpuacct:/docker/1", {"memory/memory.limit_in_bytes": str(1 << 30)}, {}, 1),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.shares": "8192"}, {}, 8),
        ("0::/", {}, {"SLURM_CPUS_PER_TASK": "6"}, 6),
        ("0::/", {}, {"SLURM_CPUS_PER_TASK": "6", "SLURM_MEM_PER_NODE": "6000"}, 3),
    ],
)
def test_default_workers_keep_to_the_jobs_limits(groups, files, variables, workers, tmp_path, monkeypatch):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(allowance, "_CGROUPS", tmp_path)
    monkeypatch.setattr(allowance, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(loky, "cpu_count", lambda: 96)
    monkeypatch.setattr("os.sysconf", lambda _: 1 << 20)
    monkeypatch.setattr("os.environ", variables)
    assert allowance.default_workers() == workers


def test_peak_memory_is_known_where_the_kernel_has_no_high_water_mark(tmp_path, monkeypatch):
    (tmp_path / "status").write_text("Name:\tpython\nVmRSS:\t100 kB\n")
    monkeypatch.setattr(measurements, "_STATUS", tmp_path / "status")
    assert 10 << 20 < measurements.Meter().read().peak_memory < 100 << 30
