"""What only the real services do, played by a scripted server on loopback."""

import base64
import hashlib
import random
import socket
import sys

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from werkzeug.serving import make_ssl_devcert

from harness.stores_scripted import s3_error, scripted
from ligate_fs.errors import FileChangedError, InputError, StoreError
from ligate_fs.loop import each, run, submit
from ligate_fs.stores import routing, transport
from ligate_fs.stores.rules import STORE_RULES
from ligate_fs.stores.settings import Settings
from ligate_fs.stores.store import list_objects

OK = (200, {}, b"")
ONCE = {"retries": {"max_attempts": 0}}

pytestmark = pytest.mark.usefixtures("no_pauses")


@pytest.fixture(autouse=True)
def fresh_clients(monkeypatch):
    monkeypatch.setattr(routing, "_opened", {})


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_ssl_devcert(str(tmp_path_factory.mktemp("tls") / "own"), host="localhost")


@pytest.fixture
def aws_config(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return (tmp_path / "config").write_text


def store_at(endpoint, **options):
    return routing.open_store(Settings.parse({"endpoint_url": endpoint, **options}))


def region_of(request):
    return request.headers["authorization"].split("/")[2]


def test_the_fast_path_signs_as_botocore_does():
    with scripted(lambda _: (200, {}, b"<ListBucketResult/>")) as (endpoint, heard):
        store = store_at(endpoint, key="k", secret="s", token="t", requester_pays=True)
        run(store.put("b/a b+é~/x", [b"x"], attributes={"Metadata": {"two": "a  b"}}))
        run(store.upload_part("b/f", "id+/=", 2, [b"y"]))
        run(list_objects(store, "b/a b&=é/"))
    assert [request.headers["x-amz-request-payer"] for request in heard] == ["requester"] * 3
    for request in heard:
        assert "amz-sdk-request" not in request.headers
        names = request.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
        again = AWSRequest(request.method, endpoint + request.target, {name: request.headers[name] for name in names})
        again.context["timestamp"] = request.headers["x-amz-date"]
        auth = S3SigV4Auth(Credentials("k", "s"), "s3", "us-east-1")
        signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
        assert request.headers["authorization"].endswith(signature)
        assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()


@pytest.mark.parametrize("size", [1, 20 << 20])
def test_a_bucket_in_another_region_is_followed_and_remembered_even_by_a_large_write(size):
    def answer(request):
        return OK if region_of(request) == "eu-west-2" else (301, {"x-amz-bucket-region": "eu-west-2"}, b"")

    with scripted(answer) as (endpoint, heard):
        for name in "one", "two":
            run(store_at(endpoint).put(f"b/{name}", [bytes(size)]))
    assert [region_of(request) for request in heard] == ["us-east-1"] * 2 + ["eu-west-2"] * 2
    assert [request.headers["expect"] for request in heard[1:3]] == [None if size == 1 else "100-continue"] * 2
    assert [len(request.body) for request in heard[2:]] == [size, size]


@pytest.mark.parametrize("first", ["head", "put"])
def test_a_bucket_in_an_opt_in_region_is_asked_where_it_is(first):
    def answer(request):
        if region_of(request) == "af-south-1":
            return OK
        if request.method == "HEAD":
            return 400, {"x-amz-bucket-region": "af-south-1"} if request.target == "/b" else {}, b""
        return s3_error(400, "IllegalLocationConstraintException")

    with scripted(answer) as (endpoint, _):
        store = store_at(endpoint)
        assert (run(store.head("b/f")).etag if first == "head" else run(store.put("b/f", [b"x"]))) == "e"


@pytest.mark.parametrize(
    ("region", "bucket", "host"),
    [
        ("eu-west-2", "plain", "plain.s3.eu-west-2.amazonaws.com"),
        ("eu-west-2", "with.dots", "s3.eu-west-2.amazonaws.com"),
        ("cn-north-1", "plain", "plain.s3.cn-north-1.amazonaws.com.cn"),
    ],
)
def test_the_fast_path_goes_where_the_library_would_on_aws(monkeypatch, region, bucket, host):
    async def never_sent(self, method, url, headers, body):
        raise LookupError(url, headers["host"])

    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    monkeypatch.setattr("ligate_fs.stores.pool.Pool.send", never_sent)
    monkeypatch.setattr("aiobotocore.httpsession.AIOHTTPSession.send", None)
    with pytest.raises(LookupError) as caught:
        run(store_at(None, region_name=region).head(f"{bucket}/a b"))
    assert caught.value.args == (f"https://{host}{'/with.dots' if '.' in bucket else ''}/a%20b", host)


def credential_program(tmp_path, first_time):
    (tmp_path / "keys.py").write_text(
        "import json, pathlib, sys; mark = pathlib.Path(__file__ + '.asked'); key = 'NEW' if mark.exists() else 'OLD'\n"
        f"mark.touch(); key == 'OLD' and {first_time}\n"
        "print(json.dumps(dict(Version=1, AccessKeyId=key, SecretAccessKey='s', SessionToken='t')))"
    )
    return f"[profile short]\ncredential_process={sys.executable} -S {tmp_path / 'keys.py'}\n"


@pytest.mark.parametrize("first_time", ["sys.exit(1)", "None"], ids=["failed fetch", "expired"])
def test_credentials_are_fetched_again(tmp_path, aws_config, first_time):
    aws_config(credential_program(tmp_path, first_time))
    with scripted(lambda heard: OK if "=NEW/" in heard.headers["authorization"] else s3_error(400, "ExpiredToken")) as (
        endpoint,
        _,
    ):
        store = store_at(endpoint, profile="short")
        assert [stored.etag for stored in run(each(store.head, ["b/f"] * 8))] == ["e"] * 8


def test_a_missing_credential_program_is_not_taken_for_a_missing_object(aws_config):
    aws_config("[profile p]\ncredential_process=/missing/program\n")
    with pytest.raises(PermissionError, match="/missing/program"):
        run(store_at(None, profile="p").head("b/f"))


def test_with_no_credentials_the_message_names_the_option_that_reads_a_public_bucket(monkeypatch, aws_config):
    aws_config("")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "/missing")
    with scripted([OK]) as (endpoint, heard):
        with pytest.raises(PermissionError, match="--no-sign-request"):
            run(store_at(endpoint).head("b/f"))
        run(store_at(endpoint, anon=True).head("b/f"))
    assert ["authorization" in request.headers for request in heard] == [False]


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "option"])
def test_tls_is_verified_and_a_body_under_it_carries_its_md5(certificate, monkeypatch, variable):
    for name in "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE":
        monkeypatch.delenv(name, raising=False)
    with scripted([OK], certificate) as (endpoint, heard):
        if variable == "option":
            with pytest.raises(OSError, match="certificate"):
                run(store_at(endpoint, config_kwargs=ONCE).put("b/f", [b"x"]))
        monkeypatch.setenv(variable, certificate[0])
        options = {"verify": certificate[0]} if variable == "option" else {}
        run(store_at(endpoint, client_kwargs=options).put("b/f", [b"x"]))
    assert [one.headers["content-md5"] for one in heard] == [base64.b64encode(hashlib.md5(b"x").digest()).decode()]


@pytest.mark.parametrize("attempts", [None, 1, 3])
def test_a_lasting_fault_is_tried_as_often_as_aws_max_attempts_says(monkeypatch, attempts):
    if attempts:
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(attempts))
    with scripted(lambda _: s3_error(503, "SlowDown")) as (endpoint, heard), pytest.raises(StoreError) as caught:
        run(store_at(endpoint).put("b/f", [b"x"]))
    assert len(heard) == (attempts or 8)
    assert caught.match(r"PutObject failed (after \d attempts )?\(SlowDown.*s3://b/f")


def test_an_outage_under_many_requests_at_once_is_ridden_out():
    with scripted(lambda _: s3_error(500, "InternalError") if len(heard) < 130 else OK) as (endpoint, heard):
        assert len(run(each(store_at(endpoint).head, ["b/f"] * 64, limit=64))) == 64


@pytest.mark.parametrize(("code", "words"), [("InvalidObjectState", "archived"), ("RequestTimeTooSkewed", "clock")])
def test_a_403_that_is_no_matter_of_permissions_says_so(code, words):
    with scripted(lambda _: s3_error(403, code)) as (endpoint, _), pytest.raises(StoreError, match=words):
        run(store_at(endpoint).get("b/f.bai"))


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("[profile p]\nendpoint_url = https://account.r2.cloudflarestorage.com", "r2"),
        ("[profile p]\nservices = g\n[services g]\ns3 =\n  endpoint_url = https://storage.googleapis.com", "gcs"),
    ],
)
def test_a_store_that_is_named_only_in_a_profile_gets_its_own_rules(aws_config, monkeypatch, config, name):
    aws_config(config)
    store = store_at(None, buckets={"b": {"profile": "p"}})
    assert (store.rules("b/f"), store.rules("other/f")) == (STORE_RULES[name], STORE_RULES["aws"])
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert store_at(None, profile="p").rules("b/f") == STORE_RULES[name]


def test_a_ceph_tenants_bucket_is_addressed_by_path():
    with scripted([OK]) as (endpoint, heard):
        run(store_at(endpoint).head("tenant:bucket/f"))
    assert heard[0].target == "/tenant%3Abucket/f"


def test_an_empty_write_has_a_content_length():
    with scripted([OK, OK]) as (endpoint, heard):
        run(store_at(endpoint).put("b/f", []))
        run(store_at(endpoint, config_kwargs=ONCE).put("b/f", []))
    assert [request.headers["content-length"] for request in heard] == ["0", "0"]


def test_a_web_server_is_not_taken_for_an_empty_store():
    with scripted([(200, {}, b"<html>Sign in</html>")]) as (endpoint, _), pytest.raises(OSError, match="object store"):
        run(list_objects(store_at(endpoint), "b/"))


def test_an_endpoint_that_does_not_answer_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(OSError, match=f"3 attempts.*no answer from {endpoint}"):
            run(store_at(endpoint).head("b/f"))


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
def test_full_options_work_whatever_the_machines_own_settings(variables, config, aws_config, monkeypatch):
    aws_config(config)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with scripted([OK]) as (endpoint, heard):
        run(store_at(endpoint, key="mine", secret="s").put("bucket/f", [b"x"]))
    assert "Credential=mine/" in heard[0].headers["authorization"]


def test_a_missing_profile_is_an_error_where_it_would_be_used(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "missing")
    with pytest.raises(InputError, match="missing"):
        run(store_at(None).head("b/f"))


def read_into_memory(store, size):
    memory = memoryview(bytearray(size))
    return submit(store.get("b/f", end=size, etag="e", into=lambda _: memory)), memory


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_large_body_that_breaks_off_is_fetched_again(certificate, is_encrypted):
    data = random.Random(1).randbytes(9_000_001)
    whole = {"content-range": f"bytes 0-{len(data) - 1}/{len(data)}"}
    cut = [(206, whole | {"content-length": len(data)}, data[:end]) for end in (0, 5_000_000, -1, None)]
    wrong = [(206, whole, data[:-1]), (206, whole, data + b"x"), (206, whole | {"etag": '"newer"'}, data)]
    with scripted(cut + wrong, certificate if is_encrypted else None) as (endpoint, heard):
        store = store_at(endpoint, client_kwargs={"verify": certificate[0]})
        reading, memory = read_into_memory(store, len(data))
        assert (reading.exception(), memory == data, len(heard)) == (None, True, 4)
        for _ in wrong:
            assert isinstance(read_into_memory(store, len(data))[0].exception(), FileChangedError)


def test_a_body_that_stalls_times_out_and_is_logged_as_slow(monkeypatch, caplog):
    caplog.set_level("INFO", "ligate_fs")
    monkeypatch.setattr(transport, "SLOW_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        store = store_at(f"http://127.0.0.1:{server.getsockname()[1]}", config_kwargs={"read_timeout": 0.3, **ONCE})
        reading, _ = read_into_memory(store, 4_000_000)
        with server.accept()[0] as link:
            link.recv(4096)
            headers = (
                b'etag: "e"\r\nlast-modified: x\r\ncontent-range: bytes 0-3999999/4000000\r\ncontent-length: 4000000'
            )
            link.sendall(b"HTTP/1.1 206 OK\r\n%s\r\n\r\n%s" % (headers, bytes(3_000_000)))
            with pytest.raises(OSError, match="Timeout"):
                reading.result(30)
    assert "GetObject of s3://b/f took" in caplog.text


@pytest.mark.parametrize("size", [10, 1 << 20, 8 << 20])
def test_a_store_that_stops_reading_times_out(size):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        limits = {"read_timeout": 0.1, "retries": {"max_attempts": 1}}
        store = store_at(f"http://127.0.0.1:{deaf.getsockname()[1]}", config_kwargs=limits)
        with pytest.raises(OSError, match=r"2 attempts.*no answer"):
            run(store.put("b/f", [bytes(size)]))


def test_listings_are_followed_to_their_end_or_refused():
    page = b"<R><Buckets><Bucket><Name>%s</Name></Bucket></Buckets><ContinuationToken>%s</ContinuationToken></R>"
    cut = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    with scripted([(200, {}, body) for body in (page % (b"a", b"more"), page % (b"b", b""), cut)]) as (endpoint, _):
        assert run(store_at(endpoint).buckets()) == ["a", "b"]
        with pytest.raises(OSError, match="cut a listing short"):
            run(list_objects(store_at(endpoint), "a/"))
