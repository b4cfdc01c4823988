import json

import pytest

from harness.commands import ligate
from ligate.germline.demo import save_family
from ligate_fs.errors import InputError


def test_the_demo_finds_its_variants_and_keeps_reads_away_from_the_driver(tmp_path):
    # The demo must not heed the user's own store.
    environ = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    printed = ligate("demo", "--seed", 5, "--report", tmp_path / "r.json", environ=environ).stdout
    rows = {words[0]: words[1:] for words in map(str.split, printed.splitlines()) if words}
    assert int(rows["SNVs"][0]) > 50
    assert min(map(float, rows["SNVs"][3:] + rows["indels"][3:])) > 0.9
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["results"]["duplicate_rate"] >= 0.08
    assert report["driver"]["bytes_written"] < report["traffic"]["bytes_written"] / 2
    assert report["driver"]["bytes_read"] < report["traffic"]["bytes_read"] / 4


@pytest.mark.parametrize("folder", [".", "s3://bucket/demo"])
def test_the_data_is_saved_over_nobodys_files(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref.fa").write_text("mine")
    with pytest.raises(InputError, match="new or empty folder"):
        save_family(folder, 10_000, 1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
