import subprocess
import sys

import pytest

import tpuprobe

WAITS = "def wait():\n    input('ready')\nwait()"


def test_stacks_of_a_process_and_of_a_snapshot(host):
    host("v6e-4")
    with subprocess.Popen([sys.executable, "-c", WAITS], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.read(5) == b"ready"
        stacks = tpuprobe.stacks(job.pid)
        saved = tpuprobe.snapshot(stacks=0, pid=job.pid)
        job.communicate(b"\n")
    for (process,) in stacks.processes, tpuprobe.stacks(snapshot=saved).processes:
        assert (process.pid, process.python.split(".")[:2]) == (job.pid, sys.version.split(".")[:2])
        assert [str(frame) for frame in process.threads[0].frames] == ["<string>:2 wait", "<string>:3 <module>"]
    assert "<string>:2 wait" in str(stacks)


def test_with_no_job_it_says_so(host):
    host("v6e-4")
    with pytest.raises(tpuprobe.Error, match="no process"):
        tpuprobe.stacks()
