"""What only AWS does, played by a scripted server on loopback."""

import base64
import hashlib
import os
import random
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from werkzeug.serving import make_ssl_devcert

from ligate_fs import LigateFileSystem
from ligate_fs.errors import FileChangedError, InputError
from ligate_fs.loop import run, submit
from ligate_fs.objects.pieces import Piece, read_pieces
from ligate_fs.stores.s3.signing import Signer
from ligate_fs.stores.settings import Settings


@contextmanager
def scripted(answers, certificate=None):
    """Yields the port, and the headers of each request. An answer is (status, headers, body)."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            heard.append(self.headers)
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, body = answers.pop(0)
            self.send_response_only(status)
            for name, value in {"etag": '"e"', "content-length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port, heard
        server.shutdown()


def test_a_bucket_in_another_region_is_followed_once_and_remembered():
    with scripted([(301, {"x-amz-bucket-region": "eu-west-2"}, b""), (200, {}, b""), (200, {}, b"")]) as (port, heard):
        fs = LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}", region_name="us-east-1")
        fs.pipe_file("b/one", b"x")
        fs.pipe_file("b/two", b"x")
    assert [headers["authorization"].split("/")[2] for headers in heard] == ["us-east-1", "eu-west-2", "eu-west-2"]


def test_tls_is_verified_and_a_body_under_it_carries_its_md5(tmp_path):
    certificate = make_ssl_devcert(str(tmp_path / "own"), host="localhost")
    with scripted([(200, {}, b"")], certificate) as (port, heard):
        options = {"endpoint_url": f"https://localhost:{port}", "config_kwargs": {"retries": {"max_attempts": 0}}}
        with pytest.raises(OSError, match="certificate"):
            LigateFileSystem(**options).pipe_file("b/f", b"x")
        LigateFileSystem(**options, client_kwargs={"verify": certificate[0]}).pipe_file("b/f", b"x")
    assert [headers["content-md5"] for headers in heard] == [base64.b64encode(hashlib.md5(b"x").digest()).decode()]


def test_a_web_server_is_not_taken_for_an_empty_store():
    with (
        scripted([(200, {}, b"<html><body>Sign in</body></html>")]) as (port, _),
        pytest.raises(OSError, match="object store"),
    ):
        LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}").ls("b")


def test_an_endpoint_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(OSError, match=f"4 attempts.*no answer from {endpoint}"):
            LigateFileSystem(endpoint_url=endpoint).isfile("b/f")


def test_aws_addresses_are_worked_out_with_no_request(monkeypatch):
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    signer = Signer(Settings(region="eu-west-2"))
    assert signer.address("plain").url == "https://plain.s3.eu-west-2.amazonaws.com"
    assert signer.address("with.dots").url == "https://s3.eu-west-2.amazonaws.com/with.dots"
    assert Signer(Settings(region="cn-north-1")).address("plain").host == "plain.s3.cn-north-1.amazonaws.com.cn"
    monkeypatch.setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
    assert Signer(Settings(region="eu-west-2")).address("plain").host == "plain.s3.dualstack.eu-west-2.amazonaws.com"


@pytest.mark.parametrize("trusted", [True, False])
def test_the_systems_certificates_count_though_they_are_read_late(tmp_path, trusted):
    own, other = (make_ssl_devcert(str(tmp_path / name), host="localhost") for name in ("own", "other"))
    with scripted([(200, {}, b"")], own) as (port, heard):
        environment = {**os.environ, "SSL_CERT_FILE": (own if trusted else other)[0]}
        environment.pop("AWS_CA_BUNDLE", None)
        script = (
            f"import ligate_fs; ligate_fs.LigateFileSystem(endpoint_url='https://localhost:{port}').pipe('b/f', b'x')"
        )
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=False)
    assert (len(heard), b"CERTIFICATE_VERIFY_FAILED" in done.stderr) == (trusted, not trusted)


@pytest.mark.parametrize(
    ("variables", "config"),
    [
        ({"AWS_PROFILE": "missing"}, ""),
        ({"AWS_DEFAULT_PROFILE": "missing"}, ""),
        ({"AWS_CA_BUNDLE": "/missing.pem", "HTTP_PROXY": "http://127.0.0.1:9", "no_proxy": "", "NO_PROXY": ""}, ""),
        ({}, "not a configuration"),
        ({}, "[default]\ns3 =\n  addressing_style = virtual\n"),
    ],
)
def test_full_options_work_whatever_the_machines_own_settings(variables, config, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(config)
    for name, value in {**variables, "AWS_CONFIG_FILE": str(tmp_path / "config")}.items():
        monkeypatch.setenv(name, value)
    with scripted([(200, {}, b"")]) as (port, heard):
        LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}", key="mine", secret="s").pipe_file("bucket/f", b"x")
    assert "Credential=mine/" in heard[0]["authorization"]


def test_a_missing_profile_is_an_error_where_it_would_be_used(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "missing")
    with pytest.raises(InputError, match="missing"):
        Signer(Settings.parse(None))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_large_body_that_breaks_off_is_fetched_again(tmp_path, scheme):
    certificate = make_ssl_devcert(str(tmp_path / "own"), host="localhost") if scheme == "https" else None
    data = random.Random(1).randbytes(9_000_001)
    answers = [(206, {"content-length": len(data)}, data[:cut]) for cut in (0, 5_000_000, len(data) - 1, len(data))]
    with scripted([*answers, (206, {}, data[:-1]), (206, {}, data + b"x")], certificate) as (port, heard):
        verify = {"verify": certificate[0]} if certificate else {}
        settings = Settings.parse({"endpoint_url": f"{scheme}://localhost:{port}", "client_kwargs": verify})
        pieces = [Piece("s3://b/f", "e", 0, len(data))]
        assert run(read_pieces(settings, pieces)) == data
        assert len(heard) == 4
        for _ in "short", "long":
            with pytest.raises(FileChangedError):
                run(read_pieces(settings, pieces))


def test_a_body_that_stalls_times_out():
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = {"read_timeout": 0.3, "retries": {"max_attempts": 0}}
        settings = Settings.parse(
            {"endpoint_url": f"http://127.0.0.1:{server.getsockname()[1]}", "config_kwargs": config}
        )
        reading = submit(read_pieces(settings, [Piece("s3://b/f", "e", 0, 4_000_000)]))
        with server.accept()[0] as link:
            link.recv(4096)
            link.sendall(b"HTTP/1.1 206 OK\r\ncontent-length: 4000000\r\n\r\n" + bytes(3_000_000))
            with pytest.raises(OSError, match="Timeout"):
                reading.result(30)


def test_a_bucket_in_an_opt_in_region_is_asked_where_it_is():
    refusal = (400, {}, b"<Error><Code>IllegalLocationConstraintException</Code></Error>")
    with scripted([refusal, (400, {"x-amz-bucket-region": "af-south-1"}, b""), (200, {}, b"")]) as (port, heard):
        LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}").pipe_file("b/f", b"x")
    assert "/af-south-1/" in heard[2]["authorization"]


def test_listings_are_followed_to_their_end_or_refused():
    page = b"<R><Buckets><Bucket><Name>%s</Name></Bucket></Buckets><ContinuationToken>%s</ContinuationToken></R>"
    cut = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    with scripted([(200, {}, body) for body in (page % (b"a", b"more"), page % (b"b", b""), cut)]) as (port, _):
        fs = LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}")
        assert fs.ls("") == ["a", "b"]
        with pytest.raises(OSError, match="cut a listing short"):
            fs.ls("a")


@pytest.mark.parametrize("size", [10, 1 << 20, 8 << 20])
def test_a_store_that_stops_reading_times_out(size):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        limits = {"read_timeout": 0.2, "retries": {"max_attempts": 0}}
        fs = LigateFileSystem(endpoint_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", config_kwargs=limits)
        with pytest.raises(OSError, match="no answer"):
            fs.pipe_file("b/f", bytes(size))


@pytest.mark.parametrize("etag", ['"e"', '"newer"'])
def test_a_read_whose_first_answer_breaks_off_never_mixes_versions(etag):
    data = random.Random(1).randbytes(400_000)
    whole = {"content-length": len(data), "content-range": "bytes 0-399999/400000", "last-modified": formatdate()}
    with scripted([(206, whole, data[:1000]), (206, whole | {"etag": etag}, data)]) as (port, _):
        read = LigateFileSystem(endpoint_url=f"http://127.0.0.1:{port}").cat(["b/f"], on_error="return")["b/f"]
    assert read == data if etag == '"e"' else isinstance(read, FileChangedError)
