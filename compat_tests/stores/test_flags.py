"""The flags that say how to reach the stores."""

import click
import pytest

from ligate.cli.storage import with_storage_options, without_payer_value
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import Settings


@click.command()
@click.argument("urls", nargs=-1)
@with_storage_options
def command(urls, storage_options):
    return urls, storage_options


def parsed(*words):
    return command.main(without_payer_value(words), standalone_mode=False)


def test_flags_apply_to_all_buckets_and_an_identity_for_one_replaces_them():
    own = ["s3://open/:anon=True", "lab:profile=theirs", "slow:max-concurrency = 4"]
    _, options = parsed("--profile", "ours", "--request-payer", *(f"--storage-option={option}" for option in own))
    found = [Settings.parse(options).for_path(f"{bucket}/f") for bucket in ("open", "lab", "gs:slow", "other")]
    assert [(one.profile, one.anonymous, one.connections, one.requester_pays) for one in found] == [
        (None, True, 64, True),
        ("theirs", False, 64, True),
        ("ours", False, 4, True),
        ("ours", False, 64, True),
    ]
    assert (parsed()[1], parsed("--no-sign-request")[1]) == (None, {"anon": True})


@pytest.mark.parametrize("words", ["--request-payer", "--request-payer requester", "--request-payer=requester"])
def test_request_payer_is_spelled_as_in_the_aws_cli(words):
    assert parsed(*words.split(), "s3://b/f") == (("s3://b/f",), {"requester_pays": True})


@pytest.mark.parametrize(
    "option",
    [
        *(f"{key}=SECRET" for key in ("key", "b:secret", "token", "AWS_SECRET_ACCESS_KEY", "account_key", "password")),
        "endpoint_url=https://me:SECRET@host",
    ],
)
def test_a_secret_is_refused_and_not_repeated(option):
    with pytest.raises(InputError, match=":profile=NAME") as caught:
        parsed("--storage-option", option)
    assert "SECRET@" not in str(caught.value) and "=SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("option", "words"), [("anon", "KEY=VALUE"), ("colour=red", "one of"), ("anon=maybe", "true or false")]
)
def test_a_mistyped_option_says_what_is_expected(option, words):
    with pytest.raises(InputError, match=words):
        parsed("--storage-option", option)


@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\r\n", '\n  "{}"\n\n'])
def test_a_url_can_be_given_in_a_file(tmp_path, saved):
    url, file = "https://host/a.bam?sig=1", tmp_path / "url.txt"
    file.write_text(saved.format(url), encoding="utf-8")
    assert parsed(f"@{file}", "@RG\\tID:a")[0] == (url, "@RG\\tID:a")
    file.write_text(f"{url}\n{url}")
    with pytest.raises(InputError, match="one URL"):
        parsed(f"@{file}")
