"""on= behind an ssh that reaches nothing but this machine."""

import os

import pytest

import tpuprobe

ON = "ssh:w0,dead"


@pytest.fixture
def slice_behind_ssh(host, tmp_path, tmp_path_factory):
    cache = tmp_path_factory.getbasetemp()
    host("v6e-4", "job", PATH=f"{tmp_path}:{os.environ['PATH']}", XDG_CACHE_HOME=str(cache))
    ssh = tmp_path / "ssh"
    ssh.write_text(
        '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\n'
        '[ "$2" != dead ] || { echo No route to host >&2; exit 255; }\nexec sh -c "$3"\n'
    )
    ssh.chmod(0o755)


pytestmark = pytest.mark.usefixtures("slice_behind_ssh")


def test_a_verdict():
    for report in (tpuprobe.check(on=ON), tpuprobe.check_slice(on=ON, on_flags="-p 22")):
        assert (report.hosts, report.lead.code) == (1, "host-silent")
        assert "dead: No route to host" in report.lead.evidence


def test_readings():
    assert tpuprobe.metrics(on=ON).flat()["tpu/duty_cycle_ratio/w0"] > 0
    alive, dead = tpuprobe.metrics("hbm_usage", on=ON).hosts
    assert alive.view.metric("hbm_usage").values
    assert dead.error == "No route to host"
    with tpuprobe.stream(on=ON, rate=0.1) as frames:
        judged = next(frame for frame in frames if frame.health is not None)
        assert [host.contact for host in judged.hosts] == ["answering", "silent"]
        assert "No route to host" in str(frames.latest())
        assert "2 hosts: FAIL" in str(judged)


def test_an_explanation(tmp_path):
    log = tmp_path / "train.log"
    log.write_text('Traceback (most recent call last):\n  File "train.py", line 7, in main\nKeyError: 1\n')
    assert tpuprobe.explain(log, on=ON).cause.file == f"w0:{log}"


def test_stacks():
    stacks = tpuprobe.stacks(on=ON, on_flags="-p 22")
    alive, dead = stacks.hosts
    assert (alive.name, dead.name, dead.processes, stacks.suspects) == ("w0", "dead", (), ())
    assert "No route to host" in dead.error
    assert stacks.summary in str(stacks)


def test_the_variable_is_for_the_command_line(monkeypatch):
    monkeypatch.setenv("TPUPROBE_ON", ON)
    assert tpuprobe.metrics().chips
