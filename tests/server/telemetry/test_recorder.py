import errno
import os
import threading
from collections import Counter

import pytest

from rewardline import Result
from rewardline.runs.dropped import read_dropped
from rewardline.runs.format import RunFolder
from rewardline_server.config import RecordConfig
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.telemetry import recorder as recorder_module
from rewardline_server.telemetry import recording
from rewardline_server.telemetry.metrics import Metrics
from rewardline_server.telemetry.recorder import Recorder

RESULT = Result(score=1, status="ok", components={})


def add(recorder, samples, request_id="a", **context):
    rows = [each if isinstance(each, dict) else {"completion": each} for each in samples]
    raw = [RawSample.of(row) for row in rows]
    for sample in raw:
        sample.validate()
    recorder.add(raw, [RESULT] * len(raw), context, "f" * 32, request_id)


@pytest.fixture
def start(tmp_path):
    def recorder(**settings):
        made = Recorder(RecordConfig(**settings), tmp_path, metrics := Metrics())
        made.metrics = metrics
        return made

    return recorder


@pytest.fixture
def read(tmp_path):
    def rollouts(run="default"):
        return [
            each for file in RunFolder(tmp_path / "records" / run).rollout_files() for each in file.read()
        ]

    return rollouts


def counts(recorder):
    (family,) = recorder.metrics.recorded.collect()
    return Counter({each.labels["outcome"]: each.value for each in family.samples})


def outcomes(*recorders):
    for recorder in recorders:
        recorder.close()
    return dict(sum((counts(recorder) for recorder in recorders), Counter()))


def test_requests_are_filed_by_run_and_step(start, read, tmp_path):
    recorder = start()
    add(recorder, ["a", "b"], run="monday", step=3, max_steps=9)
    add(recorder, ["c"], run="monday", step=4, eval=True)
    add(recorder, ["d"], run="monday")
    add(recorder, ["e"], step=-1)
    assert outcomes(recorder) == {"written": 5}
    assert read("monday")[0].context == {"run": "monday", "step": 3, "max_steps": 9}
    monday, default = (RunFolder(tmp_path / "records" / name) for name in ("monday", "default"))
    files = {file[:2]: "".join(each.sample.text for each in file.read()) for file in monday.rollout_files()}
    assert files == {(3, "train"): "ab", (4, "eval"): "c", (4, "train"): "d"}
    assert (monday.read_info().seconds_per_step, default.read_info().seconds_per_step) == (None, 60)


def test_a_name_is_never_a_path(start, tmp_path):
    names = ["..", ".", "../out", str(tmp_path / "out"), "a/b", "a-b", "a\0b", "x" * 5000, "模型", ["a"], 7]
    recorder = start()
    for name in names:
        add(recorder, ["a"], run=name, step=0)
    assert outcomes(recorder) == {"written": len(names)}
    assert [path.name for path in tmp_path.iterdir()] == ["records"]
    assert len(list(tmp_path.glob("records/*/run.json"))) == len(names)


def test_replicas_record_a_retry_once(start, read):
    replicas = [start(), start()]
    for replica, fresh_id in zip(replicas, "xy", strict=True):
        for step in range(20):
            add(replica, ["a", "b"], fresh_id, step=step)
            add(replica, ["retried"], "same id", step=step)
            add(replica, ["written twice"], fresh_id, step=step)
    assert outcomes(*replicas) == {"written": 100, "duplicate": 60}
    assert Counter(each.sample.text for each in read()) == {
        "a": 20,
        "b": 20,
        "retried": 20,
        "written twice": 40,
    }


@pytest.mark.parametrize("field", ["group", "prompt"])
def test_sampling_keeps_groups_whole_across_requests(start, read, field):
    recorder = start(share=0.3)
    for member in range(4):
        add(recorder, [{"completion": str(member), field: str(group)} for group in range(200)], step=0)
    recorder.close()
    sizes = Counter(getattr(each.sample, field) for each in read())
    assert (set(sizes.values()), 40 < len(sizes) < 80) == ({4}, True)


def test_the_size_limit_holds_across_restarts(start, tmp_path, caplog):
    for attempt in range(2):
        recorder = start(max_gb=10_000 / 1e9)
        for step in range(20):
            add(recorder, ["x" * 1000, str(attempt)], step=step)
        assert outcomes(recorder)["dropped_full"] >= 28
    assert 8000 < recording.folder_size(tmp_path / "records") < 10_500
    assert [record.fields["cause"].endswith("record.max_gb") for record in caplog.records] == [True, True]


def test_a_recording_shows_what_it_dropped_and_whether_it_has_resumed(start, tmp_path):
    recorder = start(max_gb=3000 / 1e9)
    for step in range(6):
        add(recorder, ["x" * 1000], step=step)
    add(recorder, ["x"], run="later", step=0)
    counted, dropped = outcomes(recorder), read_dropped(tmp_path / "records/default")
    assert (dropped.samples, dropped.first_step, dropped.last_step) == (4, 2, 5)
    assert (counted["dropped_full"], dropped.stopped, "max_gb" in dropped.cause) == (5, True, True)
    assert read_dropped(tmp_path / "records/later").stopped
    add(recorder := start(), ["x"], step=6)
    recorder.close()
    assert read_dropped(tmp_path / "records/default") == dropped.model_copy(update={"stopped": False})


def test_a_full_disk_leaves_no_part_of_a_request(start, read, monkeypatch):
    write = os.write

    def write_until_full(descriptor, content):
        if bytes(content).startswith(b"{"):
            return write(descriptor, content[:-5])
        raise OSError(errno.ENOSPC, "No space left on device")

    recorder = start()
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        add(recorder, ["a", "b"], step=0)
        assert outcomes(recorder) == {"dropped_error": 2}
    assert read() == []


def test_a_hanging_disk_does_not_hold_up_scoring(start, monkeypatch):
    disk_answers = threading.Event()
    monkeypatch.setattr(recorder_module, "folder_size", lambda _: disk_answers.wait())
    monkeypatch.setattr(recorder_module, "QUEUE_BYTES", 50_000)
    recorder = start()
    for step in range(20):
        add(recorder, ["x" * 10_000], step=step)
    disk_answers.set()
    assert outcomes(recorder) == {"written": 5, "dropped_slow": 15}


def test_a_killed_writers_last_line_is_passed_over_and_then_removed(start, read, tmp_path):
    add(first := start(), ["a"], step=0)
    first.close()
    with (tmp_path / "records/default/rollouts/train-000000.jsonl").open("ab") as file:
        file.write(b'{"completion": "' + b"x" * 10_000)
    assert len(read()) == 1
    add(second := start(), ["b"], step=0)
    second.close()
    assert [each.sample.text for each in read()] == ["a", "b"]


def test_a_trainers_run_is_not_written_into(start, tmp_path):
    (tmp_path / "records/default").mkdir(parents=True)
    (tmp_path / "records/default/run.json").write_text('{"format_version": 1}')
    add(recorder := start(), ["a"], step=0)
    assert outcomes(recorder) == {"dropped_error": 1}


def test_a_sample_that_cannot_be_read_costs_no_other(start, read):
    texts = [b'"\xff"', '"é\\n"'.encode(), b'"\\ud800"']
    samples = [RawSample({"completion": text}) for text in texts]
    recorder = start()
    recorder.add(samples, [RESULT] * 3, {"step": 0}, "f" * 32, "a")
    assert outcomes(recorder) == {"written": 2, "dropped_error": 1}
    assert [each.sample.completion for each in read()] == ["é\n", "\ufffd"]


@pytest.mark.parametrize(
    "rest",
    [
        b"",
        b',\n"name": "a"',
        b',"input": NaN',
        b',"input":' + b"[" * 300 + b"]" * 300,
        b',"input":' + b"9" * 200_000,
    ],
    ids=["plain", "two lines", "NaN", "deep", "long integer"],
)
def test_any_conversation_that_was_scored_can_be_read_back(start, read, rest):
    sample = RawSample({"completion": b'[{"role": "assistant", "content": "Done."%s}]' % rest})
    recorder = start()
    recorder.add([sample], [RESULT], {"step": 0}, "f" * 32, "a")
    recorder.close()
    assert [each.sample.text for each in read()] == ["Done."]
