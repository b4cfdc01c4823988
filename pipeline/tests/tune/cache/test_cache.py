"""What reruns, what does not, and what survives."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.tuning import computed, keep, numbers, script, shell, wait_for, write_pipeline
from ligate.tune import Tuner
from ligate.tune.cache.store import decode_record
from ligate.tune.errors import Evicted, Stopped, ToolError
from ligate.tune.run.workers import Resources
from ligate_fs.errors import InputError, LigateError

DATA = numbers(1000)


def blobs(folder):
    return [path.read_bytes() for path in (folder / ".ligate-tune/blobs").iterdir()]


def test_an_edit_reruns_its_stage_and_those_whose_input_changes(make):
    tuner = make("rev", keep(), "rev")
    assert computed(tuner.run()) == [4, 4, 4]
    assert computed(result := tuner.run({"s2.x": "8"})) == [0, 4, 4]
    assert [stage.reason for stage in result.stages] == ["", "x 7 → 8", "its input changed"]
    assert computed(tuner.run({"s2.x": "[8]"})) == [0, 4, 0]
    result = tuner.run({"s2.x": "7"})
    assert result.reused and result.version == 1 and computed(result) == [0, 0, 0]


def test_names_comments_and_touching_files_rerun_nothing(make, tmp_path):
    script(tmp_path / "tool", "cat")
    make("./tool", keep()).run()
    (tmp_path / "tool").touch()
    (tmp_path / "in.txt").write_bytes(DATA)
    assert computed(make("./tool", keep() | {"name": "other", "help": "?"}).run()) == [0, 0]


@pytest.mark.parametrize(
    ("stage", "swapped"),
    [
        ({"run": "cat side"}, "side"),
        ({"run": "./show --in=side"}, "side"),
        ({"run": "./show -fsub/side"}, "sub/side"),
        ({"run": "sh -c 'cat side | cat'"}, "side"),
        ({"run": "./show refs/db"}, "refs/db.nin"),
        ({"run": "./show {db}", "params": {"db": "refs/db"}}, "refs/db.00.nsq"),
        ({"run": "./show ref.fa"}, "ref.fa.bwt"),
        ({"run": "./show refs"}, "refs/deep/file"),
        ({"run": "./show", "needs": ["hidden/*.py"]}, "hidden/library.py"),
        ({"run": "./show", "env": {"DB": "side"}}, "side"),
        ({"run": "./show nt", "env": {"BLASTDB": "/nowhere:refs"}}, "refs/nt.nin"),
        ({"run": "./show", "version": "./tell"}, "release"),
        ({"run": "./show"}, "named/in-the-script"),
    ],
)
def test_a_swapped_file_reruns_even_with_the_same_size_and_time(make, tmp_path, stage, swapped):
    path = tmp_path / swapped
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in ("show", "tell"):
        script(tmp_path / name, f"cat {swapped if 'script' in swapped else swapped[:-1] + '?'}")
    (tmp_path / "ref.fa").touch()
    tuner = make(stage)
    for content, runs in (("old", 1), ("new", 1), ("old", 0)):
        path.write_text(content)
        os.utime(path, (1, 1))
        result = tuner.run()
        assert (tuner.read(result), computed(result)) == (content.encode(), [runs])


def test_patterns_are_not_taken_for_paths(make, tmp_path):
    (tmp_path / "lib-folder").mkdir()
    (tmp_path / "lib-folder/file").touch()
    commands = ["sed -n 's/^>//p'", "awk /usr/", "tr / _", "sed -e /u/d", "grep lib", "sort -T /tmp /dev/stdin"]
    tuner = make(*commands)
    found = tuner.binder.bind(tuner.pipeline, {}).stages
    assert [list(bound.digests) for bound in found] == [[command.split()[0]] for command in commands]


def test_a_swapped_program_input_or_variable_reruns(make, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    script(tmp_path / "tool", "head -1")
    tuner = make({"run": "env tool", "env": ["WORD"]})
    assert tuner.read(tuner.run()) == b"0\n"
    script(tmp_path / "tool", "tail -1; echo $WORD")
    assert tuner.read(tuner.run()) == b"999\n\n"
    monkeypatch.setenv("WORD", "x")
    assert tuner.read(tuner.run()) == b"999\nx\n"
    (tmp_path / "in.txt").write_bytes(DATA.replace(b"999", b"abc"))
    assert tuner.read(tuner.run()) == b"abc\nx\n"


def test_force_reruns_what_no_key_can_see(make, tmp_path):
    script(tmp_path / "tool", "cat sec*t")
    tuner = make({"run": "./tool"})
    for content, force, expected in (("a", [], b"a"), ("b", [], b"a"), ("b", ["s1"], b"b"), ("b", [], b"b")):
        (tmp_path / "secret").write_text(content)
        assert tuner.read(tuner.run(force=force)) == expected


def test_a_file_swapped_during_a_run_taints_nothing(make, tmp_path):
    (tmp_path / "db").write_text("old")
    script(tmp_path / "tool", "[ -e swapped ] || { touch swapped; printf new > db; }; cat db")
    tuner = make({"run": "./tool db"})
    assert tuner.read(tuner.run()) == b"new"
    (tmp_path / "db").write_text("old")
    assert tuner.read(tuner.run()) == b"old"


def test_a_log_that_the_tool_writes_is_explained_and_can_be_ignored(make):
    result = make({"run": "tee -a log"}).run()
    assert "list it under the stage's ignore" in result.notes[0]
    tuner = make({"run": "tee -a log", "ignore": ["log"]})
    assert [computed(tuner.run()) for _ in range(2)] == [[1], [0]]


def test_equal_bytes_are_stored_once(make, tmp_path):
    make("rev", "cat", "cat", "rev").run()
    assert sum(len(blob) for blob in blobs(tmp_path) if b"\0" not in blob) == len(DATA)


def test_a_failing_tool_shows_its_lines_and_leaves_nothing(make, tmp_path):
    script(tmp_path / "tool", "yes partial | head -9000; [ -e mended ] || { echo 'bad k-mer' >&2; exit 3; }")
    (tmp_path / "out").write_text("older")
    tuner = make("rev", {"run": "./tool -k {k}", "params": {"k": 5}})
    with pytest.raises(ToolError) as caught:
        tuner.run(output=tmp_path / "out")
    assert str(caught.value) == "stage s2 failed with exit status 3\n  bad k-mer\ncommand: ./tool -k 5"
    assert (tmp_path / ".ligate-tune/failed-input.txt").read_bytes() == shell("rev", DATA)
    assert not any(b"partial" in blob for blob in blobs(tmp_path)) and not tuner.history()
    assert (tmp_path / "out").read_text() == "older"
    (tmp_path / "mended").touch()
    assert computed(tuner.run()) == [0, 1]


def test_one_failed_batch_ends_the_others_at_once(make):
    with pytest.raises(ToolError, match="exit status 1"):
        make("sh -c 'grep -qx 0 && exec sleep 900; exit 1'").run()


def test_stopping_ends_tools_and_their_children_and_keeps_finished_batches(make, tmp_path):
    script(
        tmp_path / "tool",
        'x=$(cat); [ -e free ] || case $x in *999) sleep 900 & echo $! > child; wait;; esac; echo "$x"',
    )
    tuner, cancel, seen = make("./tool"), threading.Event(), []
    with ThreadPoolExecutor() as threads:
        running = threads.submit(tuner.run, cancel=cancel, listen=seen.append)
        child = psutil.Process(
            int(wait_for(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text()))
        )
        wait_for(lambda: len(list((tmp_path / ".ligate-tune/steps").glob("?" * 40 + ".json"))) == 3)
        assert tuner.gc(0).freed == 0
        cancel.set()
        with pytest.raises(Stopped):
            running.result()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    (tmp_path / "free").touch()
    assert computed(result := tuner.run()) == [1] and tuner.read(result) == DATA
    assert any(progress.output for progress in seen)


def test_damaged_and_missing_blobs_are_made_again(make, tmp_path):
    tuner = make("rev", keep())
    tuner.run()
    for number, path in enumerate((tmp_path / ".ligate-tune/blobs").iterdir()):
        size = path.stat().st_size
        path.unlink()
        if number % 4:
            path.write_bytes(b"x" * size)
    for value in "78":
        tuner.run({"s2.x": value}, output=tmp_path / "out")
        assert (tmp_path / "out").read_bytes() == shell(f"rev | grep -v {value}", DATA)


def test_gc_frees_intermediates_first_and_keeps_pins_and_provenance(make, tmp_path):
    tuner = make("rev", keep())
    first, second = tuner.run(), tuner.run({"s2.x": "8"})
    assert tuner.gc(first.stages[1].size + second.stages[1].size).freed >= len(DATA)
    assert tuner.run({"s2.x": "8"}, output=tmp_path / "out").reused
    assert (tmp_path / "out").read_bytes() == shell("rev | grep -v 8", DATA)
    tuner.pin(1)
    assert tuner.gc(0).freed == second.stages[1].size
    assert tuner.read(first) == shell("rev | grep -v 7", DATA)
    assert [version.provenance["values"] for version in tuner.history()] == [{"s2.x": "7"}, {"s2.x": "8"}]
    tuner.restore(2, output=tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == shell("rev | grep -v 8", DATA)
    tuner.pin(1, False)
    assert tuner.gc(0).left == 0


def test_gc_leaves_other_files_in_its_folders_alone(make, tmp_path):
    tuner = make("rev")
    theirs = [tmp_path / ".ligate-tune" / folder / "thesis.tex" for folder in ("scratch", "blobs", "running")]
    for path in theirs:
        path.write_text("mine")
        os.utime(path, (1, 1))
    tuner.gc(0)
    assert all(path.exists() for path in theirs)


def test_the_first_result_of_an_unrepeatable_stage_stands(make):
    tuner = make({"run": "shuf", "repeatable": False}, keep())
    first = tuner.read(tuner.run(), "s1")
    tuner.gc(0)
    assert tuner.read(tuner.run({"s2.x": "8"})) == shell("grep -v 8", first)


@pytest.mark.parametrize(
    "name", ["in.txt", "pipeline.toml", "tool", "side", "link", "refs/../side", "refs/db.1", "hidden", "truth.vcf"]
)
def test_an_output_never_replaces_what_the_pipeline_reads(make, tmp_path, name):
    (tmp_path / "refs").mkdir()
    for file in ("side", "refs/db.1", "hidden", "truth.vcf"):
        (tmp_path / file).write_text("mine")
    (tmp_path / "link").hardlink_to(tmp_path / "side")
    script(tmp_path / "tool", "cat hidden")
    tuner = make({"run": "./tool side refs/db"}, result={"truth": "truth.vcf"})
    before = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="is also an input"):
        tuner.run(output=tmp_path / name)
    assert not tuner.history()
    with pytest.raises(InputError, match="is also an input"):
        tuner.write(tuner.run(), tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_an_output_may_replace_an_earlier_one_but_nothing_of_the_store(make, tmp_path):
    tuner = make("grep -v out")
    (left_by_a_kill := tmp_path / ".out.txt.0123456789ab.part").touch()
    for _ in range(2):
        tuner.run(output=tmp_path / "out.txt")
    assert not left_by_a_kill.exists()
    with pytest.raises(InputError, match="belongs to the tuning store"):
        tuner.run(output=tmp_path / ".ligate-tune/history.sqlite")


def test_what_a_tool_finds_by_itself_reruns_it_but_its_log_does_not(make, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("WORD", "a")
    script(tmp_path / "wrapper", 'log=calls.log; echo ran >> "$log"; inner "$1"; echo $WORD')
    script(tmp_path / "inner", 'cat $(cut -d= -f2 "$1")')
    for name, text in (("tool.conf", "db=genomes"), ("genomes", "1"), ("calls.log", "earlier")):
        (tmp_path / name).write_text(text)
    tuner = make({"run": "./wrapper tool.conf"})
    edits = [
        (lambda: None, b"1a\n"),
        (lambda: (tmp_path / "genomes").write_text("2"), b"2a\n"),
        (lambda: script(tmp_path / "inner", "printf new"), b"newa\n"),
        (lambda: monkeypatch.setenv("WORD", "b"), b"newb\n"),
    ]
    for edit, expected in edits:
        edit()
        assert tuner.read(result := tuner.run()) == expected and tuner.run().reused
    assert result.stages[0].reason == "$WORD changed"


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_changed_shared_library_reruns_its_program(make, tmp_path):
    def build(number):
        shell("cc -shared -fPIC -xc - -o libn.so", f"int n(void) {{ return {number}; }}".encode(), tmp_path)

    build(1)
    program = b"int n(void), putchar(int); int main(void) { putchar(48 + n()); }"
    shell("cc -xc - -o tool -L. -ln -Wl,-rpath,$PWD", program, tmp_path)
    tuner = make({"run": "./tool"})
    assert tuner.read(tuner.run()) == b"1"
    build(2)
    assert tuner.read(tuner.run()) == b"2"


@pytest.mark.parametrize("seed", range(4))
def test_a_flipped_bit_anywhere_in_the_store_changes_no_result(make, tmp_path, seed):
    def everything():
        with Tuner(tmp_path / "pipeline.toml") as again:
            results = [again.run(sample=size, output=tmp_path / "out") for size in (70, None)]
            found = [(again.view(each).figures, each.stages[1].records_out, again.read(each)) for each in results]
        return found, (tmp_path / "out").read_bytes()

    make("rev", keep())
    expected, rng = everything(), random.Random(seed)

    def flipped(data):
        at = rng.choice([at for at, byte in enumerate(data) if 48 <= byte <= 57] or [0])
        return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    for path in [path for path in tmp_path.glob(".ligate-tune/*/*") if rng.random() < 0.7]:
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(flipped(data))
    with contextlib.closing(sqlite3.connect(tmp_path / ".ligate-tune/history.sqlite")) as database, database:
        for name, value in database.execute("SELECT name, value FROM memory").fetchall():
            if rng.random() < 0.7:
                database.execute("UPDATE memory SET value = ? WHERE name = ?", [flipped(value.encode()), name])
    assert everything() == expected


def test_a_damaged_history_is_set_aside_and_the_outputs_are_kept(make, tmp_path):
    with make("rev") as tuner:
        tuner.run()
    (tmp_path / ".ligate-tune/history.sqlite").write_bytes(b"x" * 4096)
    with pytest.raises(LigateError, match="has been moved to"):
        make("rev")
    assert computed(make("rev").run()) == [0]


def test_a_damaged_pin_frees_nothing_that_it_held(make, tmp_path):
    tuner = make("rev")
    tuner.pin(tuner.run().version)
    (pin,) = tmp_path.glob(".ligate-tune/pins/*")
    pin.unlink()
    pin.write_text("[")
    assert tuner.gc(0).freed == 0


def test_newer_stores_are_refused(make, tmp_path):
    make("cat")
    database = sqlite3.connect(tmp_path / ".ligate-tune/history.sqlite")
    database.execute("PRAGMA user_version = 3")
    database.close()
    with pytest.raises(InputError, match="history version 3"):
        make("cat")
    (tmp_path / ".ligate-tune/ligate-tune.json").unlink()
    (tmp_path / ".ligate-tune/ligate-tune.json").write_text('{"version": 3}')
    with pytest.raises(InputError, match="store version 3"):
        make("cat")


@pytest.mark.parametrize(
    "command, text, module",
    [
        (f"{sys.executable} -B bin/main.py", "import os, helper as h\nprint(h.word)", "bin/helper.py"),
        (f"{sys.executable} -B bin/main.py", "from kit.inner import word\nprint(word)", "bin/kit/inner.py"),
        ("sh bin/main.sh", '. "$(dirname "$0")/helper.sh"\necho $word', "bin/helper.sh"),
    ],
)
def test_what_a_script_loads_from_beside_itself_is_in_the_key(tmp_path, command, text, module):
    (tmp_path / "bin/kit").mkdir(parents=True)
    (tmp_path / "bin/kit/__init__.py").touch()
    (tmp_path / "in.txt").write_text("1\n")
    (tmp_path / command.split()[-1]).write_text(text)
    with Tuner(write_pipeline(tmp_path, "in.txt", command)) as tuner:
        for word in "old", "newer":
            (tmp_path / module).write_text(f"word='{word}'\n")
            assert tuner.read(tuner.run()) == f"{word}\n".encode()
        assert tuner.run().reused


def test_the_estimate_for_everything_counts_start_up_once_a_batch(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(100_000))
    with Tuner(write_pipeline(tmp_path, "in.txt", "cat")) as tuner:
        tuner.run(sample=1000)
        for path in (tmp_path / ".ligate-tune/steps").glob("*.json"):
            if "seconds" in (record := decode_record(path.read_text())):
                path.unlink()
                path.write_text(json.dumps(record | {"seconds": 1 + record["parts"][0][2] / 1000}))
        tuner._recall = lambda *_: None
        seconds, _ = tuner.run(sample=1000).estimate(Resources(1))
        assert seconds == pytest.approx(100 + tuner.run().stages[0].computed, rel=0.02)


def test_on_a_full_disk_room_is_made_for_the_history_but_pins_stay(tmp_path, monkeypatch):
    (tmp_path / "in.txt").write_bytes(numbers(1000))
    file = write_pipeline(tmp_path, "in.txt", {"run": "grep {digit}", "params": {"digit": 1}})
    with Tuner(file) as tuner:
        pinned, other = tuner.run(), tuner.run({"s1.digit": 2})
        tuner.pin(pinned.version)
    monkeypatch.setattr(os, "statvfs", lambda _: types.SimpleNamespace(f_bavail=0, f_blocks=1))
    with Tuner(file) as tuner:
        assert tuner.read(pinned).startswith(b"1\n10\n")
        with pytest.raises(Evicted):
            tuner.data(other)
