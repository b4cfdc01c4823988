"""Where a request goes and who sends it. Credentials, endpoints and signatures are all botocore's."""

import asyncio
import errno
import os
import re
import threading
from typing import Any, NamedTuple
from urllib.parse import quote

import botocore.config
import botocore.session
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import BotoCoreError, ClientError
from botocore.utils import check_dns_name, get_environ_proxies
from yarl import URL

from ligate_fs.errors import InputError
from ligate_fs.settings import Settings


class Address(NamedTuple):
    """The URL of a bucket, with no closing slash."""

    url: str
    region: str
    proxy: str | None
    host: str


class _Auth(S3SigV4Auth):
    def payload(self, request: Any) -> str:
        """The sender hashes large bodies beforehand, off the event loop."""
        return str(request.context["payload_hash"])

    def headers_to_sign(self, request: Any) -> Any:
        """botocore asks twice for each request, which is a fifth of the cost of signing."""
        if "chosen" not in request.context:
            request.context["chosen"] = super().headers_to_sign(request)
        return request.context["chosen"]


class Signer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._addresses: dict[str, Address] = {}
        self._credentials: Any = None
        self._fetching = threading.Lock()
        self._session = botocore.session.Session(profile=settings.profile)
        try:
            profile = self._session.get_scoped_config()
        except BotoCoreError as error:
            raise InputError(str(error)) from None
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
        virtual = self._style == "virtual" or (self._style == "auto" and not self._endpoint)
        if virtual and check_dns_name(bucket):
            url = f"{scheme}://{bucket}.{host}"
        else:
            url = f"{endpoint}/{quote(bucket, safe='')}".rstrip("/")
        self._addresses[bucket] = Address(
            url, region, get_environ_proxies(url).get(scheme), URL(url).host_port_subcomponent or ""
        )
        return self._addresses[bucket]

    def _aws_endpoint(self, region: str) -> str:
        unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)
        client = self._session.create_client("s3", region, use_ssl=self._settings.use_ssl, config=unsigned)
        return str(client.meta.endpoint_url)

    def forget_credentials(self) -> None:
        """The store says that they have expired, so ask the chain again."""
        self._credentials = None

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
        request = AWSRequest(method, url, {"host": address.host, **headers})
        request.context["payload_hash"] = payload_hash
        _Auth(frozen, "s3", address.region).add_auth(request)
        return dict(request.headers.items())

    async def presign(self, url: str, region: str, seconds: int) -> str:
        request = AWSRequest("GET", url)
        if not self._settings.anonymous:
            S3SigV4QueryAuth(await asyncio.to_thread(self._fetch_credentials), "s3", region, seconds).add_auth(request)
        return str(request.url)

    def _fetch_credentials(self) -> Any:
        """May run a program or call STS, so it blocks. Many requests can arrive here at once; one asks."""
        settings = self._settings
        try:
            with self._fetching:
                credentials = self._credentials
                if credentials is None:
                    session = botocore.session.Session(profile=settings.profile)
                    if settings.key:
                        session.set_credentials(settings.key, settings.secret, settings.token)
                    credentials = self._credentials = session.get_credentials()
            if credentials is not None:
                return credentials.get_frozen_credentials()
            cause = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or pass anon=True"
        except (BotoCoreError, ClientError, RuntimeError) as error:
            cause = str(error)
        raise PermissionError(errno.EACCES, f"no AWS credentials: {cause}")
