"""Real Python, tqdm and Ray print steps after the traceback that ended the job."""

import os
import subprocess
import sys

import pytest

import tpuprobe

BUFFERED = """
for step in range(600):
    print(f"step {step} loss 2.5")
{}["label"]
"""

WITH_A_BAR = """
from tqdm import tqdm
bar = tqdm(total=100, mininterval=0)
for step in range(60):
    bar.set_postfix(loss=2.3, step=step)
    bar.update()
{}["label"]
"""

ON_RAY = """
import time, ray
ray.init(num_cpus=3, include_dashboard=False, object_store_memory=80 << 20)

@ray.remote(max_retries=0)
def train(rank):
    for step in range(20):
        print(f"step {step} loss 2.5", flush=True)
        time.sleep(0.05)
    {}["label"]

ray.get([train.remote(rank) for rank in range(3)])
"""


def explain_run(source, tmp_path):
    """Runs a job as `python -m train > log 2>&1` does, and returns its log and the explanation."""
    script, log = tmp_path / "train.py", tmp_path / "log"
    script.write_text(source)
    env = {**os.environ, "HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    env.pop("PYTHONUNBUFFERED", None)
    with log.open("w") as out:
        job = subprocess.run(
            [sys.executable, "-m", "train"], cwd=tmp_path, stdout=out, stderr=out, env=env, timeout=600
        )
    assert job.returncode == 1
    explanation = tpuprobe.explain(log)
    cause = explanation.cause
    line = next(n for n, text in enumerate(source.split("\n"), 1) if '"label"' in text)
    assert (explanation.outcome, len(explanation.attempts), cause.owner) == ("failed", 1, "job"), log.read_text()
    assert (cause.text, cause.where.file, cause.where.line) == ("KeyError: 'label'", str(script), line)
    return log.read_text(), explanation


def test_buffered_steps(tmp_path):
    log, explanation = explain_run(BUFFERED, tmp_path)
    assert log.rindex("loss") > log.rindex("KeyError")
    assert explanation.last_step.step == 599


def test_a_progress_bar(tmp_path):
    pytest.importorskip("tqdm")
    log, explanation = explain_run(WITH_A_BAR, tmp_path)
    assert log.rindex("loss") > log.rindex("KeyError")
    assert explanation.last_step.step == 59


def test_ray(only_loopback, tmp_path):
    pytest.importorskip("ray")
    log, _ = explain_run(ON_RAY, tmp_path)
    assert "RayTaskError" in log
