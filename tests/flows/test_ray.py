"""A build on a real local cluster of two workers, one of which is killed."""

import shutil
from collections import Counter

import psutil
import pytest

import attribution
import tiny
from attribution.demo import corpus as demo
from attribution_flows.ray_cluster import shard_options


def test_two_workers_build_what_one_process_does_though_one_is_killed(background, case, home, tmp_path):
    pytest.importorskip("prefect_ray")
    added = [tiny.chat(f"Question {number}?", f"Oui, {number}.") for number in range(16)]
    corpus = tiny.write_jsonl(tmp_path / "c.jsonl", [*demo.records(), *added])
    alone = shutil.copytree(home, tmp_path / "alone")
    attribution.index(corpus, home=alone, trained_where="true")
    before = attribution.trace(case.report, home=home, replay_tokens=0).build_id

    options = ["--executor", "ray", "--workers", 2, "--shard-tokens", 30, "--trained-where", "true"]
    build = background("-m", "attribution_flows.cli", "index", corpus, "--home", home, *options)
    workers = build.until(lambda: len(pids := build.audited("model-loads")) >= 2 and pids, every=0.02)
    victim = psutil.Process(int(workers[-1]))
    assert victim in build.family() and victim.pid != build.process.pid
    victim.suspend()  # It holds a shard, so the build cannot end while we look.
    assert build.listening() == {"127.0.0.1"}
    assert attribution.trace(case.report, home=home, replay_tokens=0).build_id == before
    victim.kill()

    assert build.finish() == 0, build.output
    assert not build.audited("calls-out") and "Traceback" not in build.output
    loads = Counter(build.audited("model-loads"))
    assert len(loads) in (2, 3) and set(loads.values()) == {1}
    found, expected = (
        {
            c.doc_id: c.gradient_score
            for c in attribution.trace(case.report, home=place, top=999, replay_tokens=0).candidates
        }
        for place in (home, alone)
    )
    assert found == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("nodes", "workers", "expected"),
    [
        ([{"CPU": 8}], None, (4, 0)),
        ([{"CPU": 2}, {"CPU": 32, "GPU": 4}], None, (8, 1)),
        ([{"CPU": 32, "GPU": 4}], 2, (16, 1)),
        ([{"CPU": 4}, {"CPU": 64}, {"memory": 1}], None, (4, 0)),
    ],
)
def test_each_worker_gets_a_gpu_if_there_are_any(nodes, workers, expected):
    options = shard_options(nodes, workers, cpu_workers=2)
    assert (options["num_cpus"], options["num_gpus"]) == expected
