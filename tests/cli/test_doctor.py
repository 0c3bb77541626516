import json

from agentx.artifacts.bundle.reader import Bundle
from agentx.runtime import engines
from agentx.runtime.engines import machine
from agentx.runtime.engines.llama import library
from workloads import flip


def test_it_shows_the_machine_and_both_engines(agentx):
    report = json.loads(agentx("doctor", "--json").out)
    assert report["cores"] >= 1 and report["memory_bytes"] > 10**8 and report["bundle"] is None
    assert [(name, each["fault"]) for name, each in report["engines"].items()] == [("llama.cpp", None), ("mlx", None)]
    assert "mlx-lm" in agentx("doctor").out


def test_it_says_when_the_engine_lacks_the_cpus_vector_instructions(agentx, monkeypatch):
    monkeypatch.setattr(machine, "features", lambda: ["avx", "avx2", "avx512f", "sse4_2"])
    monkeypatch.setattr(library, "features", lambda: ["SSE3", "AVX"])
    assert "was built without this CPU's AVX2 AVX512, and" in agentx("doctor").out
    monkeypatch.setattr(library, "features", lambda: ["AVX", "AVX2", "AVX512"])
    assert "was built without" not in agentx("doctor").out


def test_a_bundle_that_fits_has_its_cost_curve_shown(agentx, bundle, for_mlx):
    for folder in (bundle, for_mlx):
        ran = agentx("doctor", folder, "--json", "--threads", 1)
        fit = json.loads(ran.out)["bundle"]
        assert (ran.status, fit["fits"]) == (0, True) and fit["kv"].startswith("loads") and fit["cost_curve"]["32"] > 0
    assert agentx("doctor", bundle, "--threads", 1).out.endswith("fits       yes\n")


def test_too_little_memory_a_missing_engine_and_damage_do_not_fit(agentx, copy, for_mlx, monkeypatch):
    def fault(folder):
        ran = agentx("doctor", folder)
        assert ran.status == 1
        return ran.out

    with monkeypatch.context() as patch:
        patch.setattr(machine, "usable_memory", lambda: 10**8)
        assert "and there is 100" in fault(copy)
    monkeypatch.setitem(engines.ENGINES, "mlx", "not-installed")
    assert "Install agentx with its extra [mlx]" in fault(for_mlx)
    flip(copy / Bundle(copy).manifest.selector.path)
    assert "the selector blob" in fault(copy)


def test_a_containers_limit_counts_as_the_memory(tmp_path):
    (tmp_path / "fs/cgroup").mkdir(parents=True)
    (tmp_path / "fs/cgroup/memory.max").write_text("500000\n")
    assert machine.usable_memory(tmp_path) == 500_000
