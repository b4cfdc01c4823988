"""The page's server without a browser: superseded runs, and its guards."""

import stat
import urllib.error
import urllib.request

import psutil
import pytest

from harness.tuning import Server, numbers, script, wait_for, write_pipeline


@pytest.fixture
def server(tmp_path):
    (tmp_path / "in.txt").write_bytes(numbers(100))
    script(tmp_path / "tool", '[ "$1" != 1 ] || { echo $$ > waiting; exec sleep 900; }; head -$1')
    with Server(write_pipeline(tmp_path, "in.txt", {"run": "./tool {n}", "params": {"n": 1}})) as started:
        yield started


def test_an_edit_stops_the_run_before_it(server, tmp_path):
    server.call("run")
    waiting = int(wait_for(lambda: (tmp_path / "waiting").exists() and (tmp_path / "waiting").read_text()))
    assert server.run(settings={"s1.n": 2}, sample=50)["view"]["figures"] == {"lines": 2}
    wait_for(lambda: not psutil.pid_exists(waiting))
    assert server.state["run"]["phase"] == "done"


def test_a_reload_leaves_a_run_on_everything_running(server):
    server.call("run", config={"settings": {"s1.n": 1}}, asked=True)
    server.call("run", config={"settings": {"s1.n": "1"}})
    while server.state["run"].get("progress", {}).get("activity") != "s1":
        assert server.state["run"]["phase"] == "running"
        server.call("state")


def test_everything_is_run_only_when_it_is_asked_for(server):
    for asked, phase in ((False, "stopped"), (True, "done"), (False, "done")):
        server.call("run", config={"settings": {"s1.n": 2}}, asked=asked)
        assert server.finished("run")["phase"] == phase
    server.run(settings={"s1.n": 3}, sample=50)
    assert "needs a run on everything" in server.call("compare", before=1, after=2)["error"]["message"]


def test_the_server_admits_only_its_own_page(server, tmp_path):
    def status(path, data=None, **headers):
        request = urllib.request.Request(f"http://127.0.0.1:{server.connection.port}{path}", data, headers)
        try:
            with urllib.request.urlopen(request) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    stop = f"/api/stop?token={server.token}"
    assert [status("/"), status("/?token=wrong"), status("/output"), status("/api/stop", b"{}")] == [403] * 4
    assert [status(stop, b"{}", Origin="http://other.invalid"), status(stop, b"{}", Host="other.invalid")] == [403] * 2
    assert [status(stop, b"{}"), status(stop, b"["), status("/static/../server.py")] == [200, 400, 404]
    listening = [each for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob(".ligate-tune/address-*")] == [0o600]
