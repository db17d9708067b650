import pytest

import tpuprobe

OUT_OF_MEMORY = (
    "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. "
    "Ran out of memory in memory space hbm. Used 40.10G of 31.25G hbm. Exceeded hbm capacity by 8.85G.\n"
)


def test_text():
    explanation = tpuprobe.explain(text="step 1\n" * 100_000 + OUT_OF_MEMORY)
    cause = explanation.cause
    assert (cause.code, cause.owner, cause.line) == ("hbm-out-of-memory", "job", 100_001)
    assert cause.summary in str(explanation) and "<table>" in explanation._repr_html_()


def test_files_and_what_could_not_be_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-job.log").write_text(OUT_OF_MEMORY)
    explanation = tpuprobe.explain("-job.log", tmp_path / "missing.log")
    assert explanation.cause.file == "-job.log"
    assert [unread.file for unread in explanation.unread] == [str(tmp_path / "missing.log")]
    with pytest.raises(tpuprobe.Error, match="missing"):
        tpuprobe.explain("missing.log")


def test_a_healthy_log_has_no_cause():
    explanation = tpuprobe.explain(text=b"step 1 loss 2.3\n")
    assert (explanation.cause, explanation.outcome, explanation.last_step.step) == (None, "no-end", 1)


def test_a_healthy_log_beside_one_that_could_not_be_read(tmp_path):
    explanation = tpuprobe.explain(tmp_path / "missing.log", text="step 1 loss 2.3\n")
    assert explanation.cause is None and len(explanation.unread) == 1


def test_an_exception_of_the_jobs_own_has_its_frame_and_prints_safely():
    log = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nOddError: \x07\udc80 odd\n'
    explanation = tpuprobe.explain(text=log)
    cause = explanation.cause
    assert (cause.owner, cause.inferred, cause.where.file, cause.where.line) == ("job", True, "a.py", 1)
    assert [attempt.outcome for attempt in explanation.attempts] == ["failed"]
    assert "\x07" not in str(explanation)


def test_this_hosts_logs(host):
    host("v6e-4", "agent-killed")
    assert tpuprobe.explain(since=3600).cause is not None
    assert tpuprobe.explain(since="1s").cause is None
