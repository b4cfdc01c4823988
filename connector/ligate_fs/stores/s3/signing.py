"""Where a request goes and who sends it. Credentials, endpoints and signatures are all botocore's."""

import asyncio
import errno
import os
import re
import threading
import time
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote

import botocore.session
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import BotoCoreError, ClientError
from botocore.regions import EndpointResolver
from botocore.utils import check_dns_name, get_environ_proxies, validate_region_name
from multidict import CIMultiDict
from yarl import URL

from ligate_fs.errors import InputError
from ligate_fs.stores.settings import Settings


class Address(NamedTuple):
    """The URL of a bucket, with no closing slash."""

    url: str
    region: str
    proxy: str | None
    host: str


class _Headers(CIMultiDict[str]):
    """In place of the e-mail message in which botocore keeps headers, which costs a third of signing."""

    def get_all(self, name: str) -> list[str]:
        return self.getall(name)


class _Auth(S3SigV4Auth):
    def payload(self, request: Any) -> str:
        """The sender hashes large bodies beforehand, off the event loop."""
        return str(request.context["payload_hash"])

    def headers_to_sign(self, request: Any) -> Any:
        """All of them: those that a proxy may change are added after signing."""
        return _Headers((name.lower(), value) for name, value in request.headers.items())


def _session(settings: Settings) -> Any:
    session = botocore.session.Session(profile=settings.profile)
    try:
        session.get_scoped_config()
    except BotoCoreError as error:
        if settings.profile or not (settings.endpoint_url and (settings.key or settings.anonymous)):
            raise InputError(str(error)) from None
        # The options say where to go and as whom, so the machine's own AWS settings need not be in order.
        nothing = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
        session = botocore.session.Session({name: (None, None, value, None) for name, value in nothing.items()})
    if settings.key:
        session.set_credentials(settings.key, settings.secret, settings.token)
    return session


class Signer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._addresses: dict[str, Address] = {}
        self._credentials: Any = None
        self._fetching, self._forgotten = threading.Lock(), 0.0
        self._session = _session(settings)
        profile = self._session.get_scoped_config()
        self._endpoint: str | None = settings.endpoint_url
        if not self._endpoint and not self._session.get_config_variable("ignore_configured_endpoint_urls"):
            self._endpoint = ConfiguredEndpointProvider(self._session.full_config, profile, "s3").provide()
        if self._endpoint and not re.fullmatch(
            r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/\S*)?", self._endpoint
        ):
            raise InputError("the store's endpoint must look like https://host or http://host:port")
        self._style = settings.addressing_style or profile.get("s3", {}).get("addressing_style", "auto")
        self._region = (
            settings.region
            or os.environ.get("AWS_REGION")
            or self._session.get_config_variable("region")
            or "us-east-1"
        )
        self.verify = self._session.get_config_variable("ca_bundle") if settings.verify is None else settings.verify

    def address(self, bucket: str) -> Address:
        return self._addresses.get(bucket) or self.move(bucket, self._region)

    def move(self, bucket: str, region: str) -> Address:
        """Send this bucket's requests to the given region from now on."""
        endpoint = (self._endpoint or self._aws_endpoint(region)).rstrip("/")
        scheme, _, host = endpoint.partition("://")
        name = URL(endpoint).host or ""
        numeric = ":" in name or name.replace(".", "").isdigit()
        virtual = self._style == "virtual" or (self._style == "auto" and not self._endpoint)
        if virtual and not numeric and check_dns_name(bucket):
            url = f"{scheme}://{bucket}.{host}"
        else:
            url = f"{endpoint}/{quote(bucket, safe='')}".rstrip("/")
        # A proxy's loopback is not this machine's.
        proxy = None if name in ("localhost", "127.0.0.1", "::1") else get_environ_proxies(url).get(scheme)
        self._addresses[bucket] = Address(url, region, proxy, URL(url).host_port_subcomponent or "")
        return self._addresses[bucket]

    def _aws_endpoint(self, region: str) -> str:
        """From botocore's table. Making one of its clients, only to ask it, would take eight times as long."""
        session = self._session
        variants = {name: session.get_config_variable(name) for name in ("use_dualstack_endpoint", "use_fips_endpoint")}
        try:
            validate_region_name(region)
            found = EndpointResolver(session.get_data("endpoints")).construct_endpoint("s3", region, **variants)
        except BotoCoreError as error:
            raise InputError(str(error)) from None
        host = found["hostname"] if found else f"s3.{region}.amazonaws.com"
        return f"{'https' if self._settings.use_ssl else 'http'}://{host}"

    def forget_credentials(self, since: float) -> None:
        """The store refused those of a request begun at this time. Of many such requests, one asks the chain again."""
        if since > self._forgotten:
            self._credentials, self._session, self._forgotten = None, _session(self._settings), time.monotonic()

    async def sign(
        self, method: str, url: str, address: Address, headers: dict[str, str], payload_hash: str
    ) -> dict[str, str]:
        if self._settings.anonymous:
            return headers
        credentials = self._credentials
        if credentials is None or (hasattr(credentials, "refresh_needed") and credentials.refresh_needed()):
            frozen = await asyncio.to_thread(self._fetch_credentials)
        else:
            frozen = credentials.get_frozen_credentials()
        signed, context = _Headers(headers, host=address.host), {"payload_hash": payload_hash}
        request = SimpleNamespace(method=method, url=url, params=None, headers=signed, context=context)
        _Auth(frozen, "s3", address.region).add_auth(request)
        return dict(signed)

    async def presign(self, url: str, region: str, seconds: int) -> str:
        request = AWSRequest("GET", url)
        if not self._settings.anonymous:
            S3SigV4QueryAuth(await asyncio.to_thread(self._fetch_credentials), "s3", region, seconds).add_auth(request)
        return str(request.url)

    def _fetch_credentials(self) -> Any:
        """May run a program or call STS, so it blocks. Many requests can arrive here at once; one asks."""
        try:
            with self._fetching:
                credentials = self._credentials = self._credentials or self._session.get_credentials()
            if credentials is not None:
                return credentials.get_frozen_credentials()
            cause = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or pass anon=True"
        except (BotoCoreError, ClientError, RuntimeError) as error:
            cause = str(error)
        raise PermissionError(errno.EACCES, f"no AWS credentials: {cause}")
