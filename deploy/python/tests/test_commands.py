import dataclasses
import json
import pickle
import sys
import sysconfig
from datetime import datetime, timedelta, timezone
from html.parser import HTMLParser

import pytest
from conftest import run_python

import tpuprobe
from tpuprobe._decode import decode


def test_a_healthy_host_passes(host):
    host("v6e-4")
    report = tpuprobe.check("preflight")
    assert (report.status, report.profile, report.accelerator) == ("pass", "preflight", "v6e-4")
    assert report and report.lead is None and report.findings == ()
    assert report.result("libtpu-loads").status == "pass"
    assert abs(datetime.now(timezone.utc) - report.time) < timedelta(minutes=10)
    assert report.flat()["tpu/health/ok"] == 1
    report.raise_for_status(strict=True)


def test_what_was_not_checked_is_named(host):
    host("v5p-8", "sdk-error")
    report = tpuprobe.check()
    assert report.ok and report.unchecked == ("ici-links", "throttling")
    assert "Not checked: ici-links, throttling" in str(report)
    assert tpuprobe.check(require="ici-links").status == "unknown"


def test_a_failure_raises_only_when_asked(host):
    host("v5p-8", "stray-holder")
    report = tpuprobe.check("preflight")
    assert not report and report.lead.rule == "devices-free"
    assert report.flat("")["health/failed"] == 1
    with pytest.raises(tpuprobe.CheckFailed, match=r"(?s)devices-free: .*kill 4112") as raised:
        report.raise_for_status()
    assert pickle.loads(pickle.dumps(raised.value)).report == report


def test_a_warning_raises_only_if_strict(host):
    host("v6e-4", "stale-holder")
    report = tpuprobe.check()
    assert (report.status, report.profile, report.ok) == ("warn", "cron", True)
    report.raise_for_status()
    with pytest.raises(tpuprobe.CheckFailed):
        report.raise_for_status(strict=True)


def test_a_finding_is_data(host):
    host("v5p-8", "stray-holder")
    report = tpuprobe.check("preflight")
    lead = report.lead
    assert (report.owner, report.action) == (lead.owner, lead.action) == ("host", "stop-holder")
    assert lead.code and lead.subjects.pids == (4112,) and lead.command.endswith("kill 4112")


def test_a_silenced_finding_shows_and_does_not_count():
    result = {"rule": "r", "status": "fail", "summary": "s", "silenced": {"rule": "r", "reason": "on order"}}
    report = decode(tpuprobe.Report, json.dumps({**REPORT, "status": "pass", "results": [result]}))
    assert report.ok and report.flat()["tpu/health/failed"] == 0
    assert report.result("r").silenced.reason == "on order" and "(silenced)" in str(report)


def test_an_unknown_verdict_is_not_ok(host):
    host("v6e-4", "no-sysfs")
    report = tpuprobe.check("readiness")
    assert (report.status, report.ok, report.lead.rule) == ("unknown", False, "chips-present")


def test_options_are_flags(host):
    host("v6e-4")
    assert tpuprobe.check(expect_chips=8, timeout=60.5).lead.rule == "chips-count"
    assert tpuprobe.check(expect_chips=8, skip=["chips-count", "disk-space"], timeout="1m").ok
    assert tpuprobe.check(expect_chips=8, skip="chips-count", metadata=False).ok
    assert tpuprobe.check("preflight", active=True, active_hbm="1MiB").result("compute").status in ("pass", "warn")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tpuprobe.check("prefligt"), "prefligt"),
        (lambda: tpuprobe.check(expect_chip=4), "expect-chip"),
        (lambda: tpuprobe.check(timeout=-1), "above zero"),
        (lambda: tpuprobe.check(snapshot="/no/such.json"), "/no/such.json"),
        (lambda: tpuprobe.metrics("hbm_usag"), "hbm_usage"),
        (lambda: tpuprobe.snapshot(metrics_addr="nowhere"), "HOST:PORT"),
    ],
)
def test_a_wrong_request_names_its_cause(host, call, message):
    host("v6e-4")
    with pytest.raises(tpuprobe.Error, match=message):
        call()


def test_metrics(host):
    host("v6e-4", "job")
    reading = tpuprobe.metrics()
    assert [device.duty_cycle_ratio for device in reading.devices] == [0.9] * 4
    assert type(reading.devices[0].hbm_used_bytes) is int
    assert reading.chips[0].holders[0].pid == 4112
    assert reading.metric("buffer_transfer_latency").gap.reason == "not-present"
    flat = reading.flat()
    assert flat["tpu/hbm_used_bytes/3"] / flat["tpu/hbm_total_bytes/3"] == pytest.approx(0.6)
    assert (flat["tpu/duty_cycle_ratio/mean"], flat["tpu/tensorcore_utilization/0"]) == (0.9, 0.45)
    assert {type(number) for number in flat.values()} == {float}


def test_metrics_by_name(host):
    host("v5p-8", "multi-slice")
    reading = tpuprobe.metrics("buffer_transfer_latency", "sequencer_state")
    point = reading.metrics[0].values[0]
    assert 0 < point.p50 <= point.p999
    assert reading.flat()[f"tpu/buffer_transfer_latency/{point.label}/p50"] == point.p50
    assert reading.metrics[1].cores[0].sequencers[0].type


def test_what_is_unknown_is_not_zero(host):
    host("v6e-4", "endpoint-refuses")
    reading = tpuprobe.metrics(libtpu_mode="off")
    assert reading.flat() == {} and reading.metric("hbm_usage").gap


@pytest.mark.parametrize("fault", ["job", "sdk-only"])
def test_a_loop_reads_the_sdk_once_a_minute(host, monkeypatch, fault):
    host("v6e-4", fault)
    first, second = tpuprobe.metrics(), tpuprobe.metrics()
    assert second.time > first.time
    assert second.metric("tensorcore_utilization") == first.metric("tensorcore_utilization")
    assert (second.flat(), second.notes) == (first.flat(), first.notes)
    monkeypatch.setattr("tpuprobe._commands._SDK_SECONDS", 0)
    assert tpuprobe.metrics().metric("tensorcore_utilization").time > first.metric("tensorcore_utilization").time


def test_topology(host):
    host("v6e-16")
    topology = tpuprobe.topology()
    assert (topology.shape[:2], topology.chips, topology.libtpu.version) == ((4, 4), 4, "0.0.42")
    assert (len(topology.devices), sum(device.local for device in topology.devices)) == (16, 4)


def test_a_snapshot_replays_elsewhere(host, tmp_path):
    host("v6e-4", "job")
    snapshot = tpuprobe.snapshot()
    snapshot.save(tmp_path / "host.json")
    host("v4-8")
    report = tpuprobe.check("preflight", snapshot=snapshot)
    assert (report.accelerator, report.time, report.lead.rule) == ("v6e-4", snapshot.time, "devices-free")
    assert tpuprobe.check("preflight", snapshot=tmp_path / "host.json") == report
    assert tpuprobe.metrics(snapshot=snapshot).cores.working == 4
    assert tpuprobe.topology(snapshot=snapshot).accelerator == "v6e-4"


def test_a_verdict_over_several_snapshots(host, tmp_path, monkeypatch):
    snapshots = []
    for worker, faults in enumerate([(), (), ("dead-chip-config",), ()]):
        host("v6e-16", *faults, TPU_WORKER_ID=str(worker))
        snapshots.append(tpuprobe.snapshot())
    monkeypatch.chdir(tmp_path)
    snapshots[3].save("-3.json")
    report = tpuprobe.check_slice([*snapshots[:3], "-3.json"])
    assert (report.hosts, report.status, report.lead.rule) == (4, "fail", "chip-status")
    assert "worker 2" in report.lead.summary
    assert tpuprobe.check_slice(iter(snapshots), skip="chip-status").ok
    assert tpuprobe.check_slice(tmp_path).result("worker-ids").status == "fail"
    assert tpuprobe.check_slice([]).status == "unknown"


def install(folder, name, version):
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def test_the_calling_interpreter_is_judged(host):
    """Whatever is active, and with what the program added to sys.path."""
    root = host("v6e-4", "venv").root
    (root / sys.executable[1:]).parent.mkdir(parents=True)
    (root / sys.executable[1:]).touch()
    (root / sys.prefix[1:] / "pyvenv.cfg").write_text("home = /usr/bin\n")
    install(root / sysconfig.get_path("purelib")[1:], "jax", "0.6.2")
    added = root.parent / "added"
    added.mkdir()
    install(root / str(added)[1:], "jaxlib", "0.6.1")
    seen = run_python(f"import sys, tpuprobe; sys.path.append({str(added)!r}); print(tpuprobe.snapshot().json)")
    packages = json.loads(seen)["software"]["value"]["packages"]
    assert {(p["name"], p["version"]) for p in packages} == {("jax", "0.6.2"), ("jaxlib", "0.6.1")}


REPORT = {"schema": 1, "status": "fail", "profile": "cron", "results": []}


def test_keys_and_words_from_a_newer_binary_do_no_harm():
    result = {"rule": "new", "status": "fail", "summary": "s", "owner": "new", "subjects": {"links": [1]}, "new": {}}
    report = decode(tpuprobe.Report, json.dumps({**REPORT, "new": 1, "lead": "new", "results": [result]}))
    assert report.lead == tpuprobe.Result("new", "fail", "s", owner="new")


@pytest.mark.parametrize("fraction", ["", ".5", ".50", ".500", ".500000009"])
def test_times_as_go_writes_them(fraction):
    report = decode(tpuprobe.Report, json.dumps({**REPORT, "time": f"2026-03-01T12:00:00{fraction}Z"}))
    assert report.time == datetime(2026, 3, 1, 12, 0, 0, 500_000 if fraction else 0, timezone.utc)


@pytest.mark.parametrize("answer", [json.dumps({**REPORT, "schema": 2}), '{"schema": 1}', '{"schema": 1, "sta', "[]"])
def test_an_answer_that_cannot_be_read_is_an_error(answer):
    with pytest.raises(tpuprobe.Error):
        decode(tpuprobe.Report, answer)


def test_foreign_text_stays_text_in_a_table():
    name = "<img src=x> & $HOME"
    report = dataclasses.replace(
        decode(tpuprobe.Report, json.dumps(REPORT)), hostname=name, results=(tpuprobe.Result("r", "fail", name),)
    )
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(report._repr_html_())
    assert "img" not in tags and name in texts and name in str(report)
