import pytest

from tunewright.support import settings, system


def machine(root, monkeypatch, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    monkeypatch.setattr(system, "_ROOT", root)
    monkeypatch.setattr(system, "_allowed_cpus", lambda: set(range(8)))


@pytest.mark.parametrize(
    ("group", "limits", "cores"),
    [
        ("", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "600000 100000"}, 3),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_cores_follow_affinity_and_quota(tmp_path, monkeypatch, group, limits, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    machine(tmp_path, monkeypatch, {"proc/self/cgroup": group, **files})
    assert system.usable_cores() == system.thread_count() == cores
    with settings.override(threads=5):
        assert system.thread_count() == 5


def test_cache_sizes_leave_out_instruction_caches(tmp_path, monkeypatch):
    caches = [("1", "Data", "48K"), ("1", "Instruction", "32K"), ("2", "Unified", "2M")]
    files = {
        f"index{index}/{name}": text
        for index, cache in enumerate(caches)
        for name, text in zip(("level", "type", "size"), cache, strict=True)
    }
    machine(tmp_path, monkeypatch, files)
    assert system._linux_caches(tmp_path) == [48 * 1024, 2 * 2**20, 0]


def test_this_machine_has_answers():
    l1, l2, l3 = system.cache_sizes()
    assert 0 < l1 <= l2 and l3 > 0
    assert system.processor_name()
