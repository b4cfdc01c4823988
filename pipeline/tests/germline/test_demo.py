import json

from harness.commands import ligate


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
