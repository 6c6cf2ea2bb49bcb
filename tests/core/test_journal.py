"""The file: its format, and what crashes, damage and full disks do to it."""

import codecs
import errno
import json
import os
import resource
import shutil
import signal
import types
import typing
import warnings
from pathlib import Path

import pytest

from benchmarks.reliability import fuzz, machine
from cenas_core import NSGA2, Choice, Integer, Linear, Optimizer, Real, Target, read_journal
from cenas_core.storage import events


def reopen(path):
    return Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy="random", seed=0, journal=path)


def values(record):
    return [trial.values.get("f") for trial in record.trials]


@pytest.fixture
def path(tmp_path):
    """Seven lines: the declaration, and an ask and a tell for each of the values 10, 11 and 12."""
    opt = reopen(tmp_path / "run.jsonl")
    for value in (10, 11, 12):
        opt.tell(opt.ask(), value)
    return tmp_path / "run.jsonl"


def test_format_1_opens():
    """Every later release must pass this, with the file unchanged."""
    record = read_journal(fuzz.JOURNALS / "format-1.jsonl")
    assert " ".join(t.status for t in record.trials) == "done failed done failed failed done done pending"
    assert repr([t.params["kind"] for t in record.trials]) == "['a', None, True, 1, (3, 3), (3, 3), 'a', None]"
    assert record.trials[0].info == {"model": "é.pt"}
    assert [record.trials[id].error for id in (1, 3)] == ["out of memory", "bad mesh"]
    assert [t.values for t in record.front()] == [
        {"gain": 5, "heat": 2, "size": 64, "half": 0.25},
        {"gain": 1.5, "heat": 1, "size": 2, "half": 0.5},
    ]
    assert record.batches[0].stats["step_size"] == 0.5


def test_an_unfinished_search_of_format_1_goes_on(tmp_path):
    """The first release wrote the file, and would have gone on with these trials."""
    path = shutil.copy(fuzz.JOURNALS / "format-1-unfinished.jsonl", tmp_path / "j")
    before = path.read_bytes()
    space = {"x": Real(0, 1), "n": Integer(1, 64, log=True), "kind": Choice([None, "a"])}
    options = {"known": {"size": lambda p: p["n"]}, "constraints": {"size": (None, 50)}, "journal": path}
    opt = Optimizer(space, {"f": "min"}, strategy=NSGA2(population_size=4), seed=0, **options)
    assert path.read_bytes() == before
    assert [(trial.id, trial.params["n"]) for trial in opt.ask_many()] == [(5, 26), (6, 5), (7, 2), (8, 16)]
    opt.tell(4, [None], params={"x": 0.6})
    assert path.read_bytes().startswith(before)
    assert json.loads(path.read_bytes()[len(before) :].splitlines()[0])["events"][0] == {"type": "upgrade", "format": 2}
    assert [trial.status for trial in read_journal(path).trials[:6]] == ["done"] * 5 + ["pending"]


def test_format_2_opens():
    """Every later release must pass this, with the file unchanged."""
    record = read_journal(fuzz.JOURNALS / "format-2.jsonl")
    problem, trials = record.problem, record.trials
    assert (problem.objectives, problem.known, record.steps) == ({"f": Target(0.25)}, {"size": Linear({"n": 1})}, 4)
    assert problem.space.variables["x"] == Real(0, 1, step=0.05, guess=0.5)
    assert problem.space.variables["kind"] == Choice([None, "a"], guess=None)
    assert " ".join(t.status for t in trials[4:]) == "cancelled cancelled done stopped done done done"
    assert (trials[6].curve, trials[6].seconds) == ({1: {"f": 0.9}, 4: {"f": 0.3}}, 6)
    assert (record.best().params["x"], record.best().asked["x"], record.best().values["f"]) == (0.52, 0.7, 0.26)
    assert (record.spent, trials[10].outside) == (8.5, True)


def test_the_fixtures_and_the_manual_cover_every_event():
    tags = {event.__struct_config__.tag for event in typing.get_args(events.Event | events.More)}
    lines = [line for path in fuzz.JOURNALS.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    assert {event["type"] for line in lines for event in json.loads(line)["events"]} == tags
    manual = (Path(__file__).parents[2] / "docs" / "reliability.md").read_text()
    assert all(f"| `{tag}` |" in manual for tag in tags)


def test_a_newer_format_asks_for_an_upgrade(path):
    declare = json.loads(path.read_bytes().splitlines()[0])["events"][0]
    for newer in (declare | {"format": 3}, {"type": "begin", "format": 3}):
        path.write_bytes(fuzz.seal([[newer]]))
        with pytest.raises(ValueError, match=r"line 1: .*upgrade cenas"):
            reopen(path)


def test_opening_runs_no_code(path, tmp_path):
    declare = json.loads(path.read_bytes().splitlines()[0])["events"][0]
    code = f"__import__('os').mkdir({str(tmp_path / 'ran')!r})"
    declare["declaration"] |= {"strategy": code, "known": [code]}
    path.write_bytes(fuzz.seal([[declare]]))
    assert code in read_journal(path).problem.outcomes
    reopen(path).ask()
    assert not (tmp_path / "ran").exists()


def test_what_was_synced_holds_every_acknowledged_result(tmp_path, monkeypatch):
    """A power cut keeps only what had been synced: the file's bytes, and its name in the folder."""
    path, disk, named = tmp_path / "run.jsonl", tmp_path / "after-the-cut.jsonl", []

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            named.append(path.exists())
        else:
            shutil.copy(path, disk)

    monkeypatch.setattr(os, "fsync", fsync)
    opt = reopen(path)
    for value in range(3):
        opt.tell(opt.ask(), value)
        assert values(read_journal(disk)) == list(range(value + 1))
    assert named == [True]


def test_on_macos_the_drive_is_told_to_empty_its_cache(path, monkeypatch):
    opt, calls = reopen(path), []
    trial = opt.ask()
    monkeypatch.setattr("cenas_core.storage.journal.sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda descriptor, command: calls.append((os.fstat(descriptor).st_ino, command)))
    opt.tell(trial, 13)
    assert (path.stat().st_ino, 51) in calls


def test_a_crash_at_any_byte_of_a_line(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    whole = path.read_bytes()
    start = whole.rindex(b"\n", 0, -1) + 1
    zeros = whole[:start] + bytes(30) + whole[start + 30 :]
    for torn in [*(whole[:end] for end in range(start + 1, len(whole) - 1)), zeros, whole[:start] + b'{"other": "jun']:
        path.write_bytes(torn)
        assert values(read_journal(path)) == [10, 11, None]
        assert path.read_bytes() == torn
        with pytest.warns(UserWarning, match="line 7: dropped a torn last line"):
            opt = reopen(path)
        opt.tell(2, 12)
        assert path.read_bytes() == whole


def test_a_transaction_of_several_lines_counts_whole_or_not_at_all(path, monkeypatch):
    monkeypatch.setattr("cenas_core.storage.journal.MAX_LINE", 400)
    before, follower = path.read_bytes(), read_journal(path)
    reopen(path).add_many(({"x": i / 20}, i) for i in range(20))
    whole = path.read_bytes()
    ends = [end + 1 for end in range(len(before), len(whole) - 1) if whole[end] == ord("\n")]
    assert len(ends) > 3
    for end in [*ends, ends[1] + 30]:
        path.write_bytes(whole[:end])
        assert values(follower) == [10, 11, 12]
        with pytest.warns(UserWarning, match="line 8: dropped"):
            reopen(path)
        assert path.read_bytes() == before
    path.write_bytes(whole)
    assert values(follower) == [10, 11, 12, *range(20)]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_refused(path, monkeypatch, code):
    def flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    before = path.read_bytes()
    for write in (lambda: reopen(path).ask(), reopen(path).lease().__enter__, lambda: reopen(path.with_name("new"))):
        with pytest.raises(OSError, match=r"no file locks.*local disk"):
            write()
    assert (path.read_bytes(), values(read_journal(path))) == (before, [10, 11, 12])


def test_a_crash_in_the_first_line_starts_afresh(path):
    path.write_bytes(path.read_bytes()[:50])
    with pytest.warns(UserWarning, match="line 1: dropped"):
        assert reopen(path).ask().id == 0


@pytest.mark.parametrize(
    ("spoil", "line"),
    [
        (lambda data: data.replace(b'"f":11.0', b'"f":17.0'), 5),
        (lambda data: data.replace(b'"f":12.0', b'"f":17.0'), 7),
        (lambda data: data.replace(b'"f":12.0', b'"f":17.0').rstrip(), 7),
        (lambda data: data[:-1] + b"x", 7),
        (lambda data: b"".join(line for line in data.splitlines(True) if b'"f":10.0' not in line), 3),
        (lambda data: data + data, 8),
        (lambda data: data.decode().encode("utf-16"), 1),
        (lambda data: b"x,f", 1),
        (lambda data: data + b"x" * (2**26 + 1), 8),
    ],
)
def test_damage_is_refused_and_left_as_it_is(path, spoil, line):
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"run.jsonl, line {line}: "):
        reopen(path)
    assert path.read_bytes() == spoilt


@pytest.mark.parametrize(
    "save", [bytes.rstrip, lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"), lambda data: data + b"\n\n"]
)
@pytest.mark.filterwarnings("error")
def test_an_editor_or_git_may_save_it(path, save):
    path.write_bytes(save(path.read_bytes()))
    opt = reopen(path)
    opt.tell(opt.ask(), 13)
    assert values(opt) == values(reopen(path)) == [10, 11, 12, 13]


def test_a_full_disk_raises_and_the_same_tell_works_later(path):
    opt = reopen(path)
    trial, before = opt.ask(), path.read_bytes()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        for room in (0, 1, 40):
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + room, limits[1]))
            with pytest.raises(OSError, match="too large"):
                opt.tell(trial, 13)
            assert (path.read_bytes(), trial.status) == (before, "pending")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    opt.tell(trial, 13)
    assert values(reopen(path)) == [10, 11, 12, 13]


@pytest.mark.parametrize("within", ["locked", "transaction"])
def test_a_failed_sync_is_not_acknowledged(path, monkeypatch, within):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")  # where NFS reports it

    opt = reopen(path)
    trial = opt.ask()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"), getattr(opt, within)():
            opt.tell(trial, 13)
    assert trial.status == "pending"
    opt.tell(trial, 13)
    assert values(reopen(path)) == [10, 11, 12, 13]


@pytest.mark.parametrize("replaced", [True, False])
def test_a_journal_that_is_replaced_or_deleted_takes_no_result(path, tmp_path, replaced):
    opt, other = reopen(path), reopen(tmp_path / "other")
    opt.ask()
    other.ask_many(30)
    if replaced:
        shutil.copy(tmp_path / "other", path)
    else:
        path.unlink()
    for _ in range(2):
        with pytest.raises((ValueError, FileNotFoundError), match=r"replaced|run\.jsonl"):
            opt.tell(3, 1)
    assert (path.read_bytes() == (tmp_path / "other").read_bytes()) if replaced else not path.exists()


def test_a_fuzz_of_the_reader(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(fuzz.fuzz(800, 0, tmp_path)) == 4  # of both kinds, some are read and some refused


def test_a_state_machine_over_the_whole_api():
    machine.explore(examples=12, steps=40, derandomize=True)
