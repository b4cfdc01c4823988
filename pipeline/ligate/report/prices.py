"""The price table, and what a run costs by it."""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path

import ligate_fs
from ligate.runtime import streams
from ligate_fs.errors import InputError
from ligate_fs.stores.settings import StorageOptions

VERSION = 1
DEFAULT_TABLE = Path(__file__).with_name("prices.toml")
_HOURS_PER_MONTH = 730
_GIGABYTE = 1 << 30  # As stores bill it.
_MAX_BYTES = 1 << 20
_DIVISORS = ("machine_cores", "machine_megabytes_per_second")
_READS = ("Get", "Head")
_FREE = ("Delete", "Abort")


@dataclasses.dataclass(frozen=True)
class Cost:
    machines: float
    disks: float
    storage: float
    requests: float

    @property
    def total(self) -> float:
        return self.machines + self.disks + self.storage + self.requests


@dataclasses.dataclass(frozen=True)
class Prices:
    """prices.toml explains the fields."""

    currency: str
    machine_per_hour: float
    machine_cores: float
    machine_megabytes_per_second: float
    machine_startup_seconds: float
    disk_gigabytes: float
    disk_per_gigabyte_month: float
    storage_per_gigabyte_month: float
    write_requests_per_1000: float
    read_requests_per_1000: float

    def cost(self, seconds: float, machines: float, stored_bytes: float, requests: Mapping[str, float]) -> Cost:
        """`machines` may be a fraction. Storage is charged for as long as the run lasts; requests by S3 operation."""
        hours = seconds / 3600
        months = hours / _HOURS_PER_MONTH
        return Cost(
            machines=machines * hours * self.machine_per_hour,
            disks=machines * months * self.disk_gigabytes * self.disk_per_gigabyte_month,
            storage=months * stored_bytes / _GIGABYTE * self.storage_per_gigabyte_month,
            requests=sum(count * self._per_1000(operation) / 1000 for operation, count in requests.items()),
        )

    def _per_1000(self, operation: str) -> float:
        if operation.startswith(_FREE):
            return 0.0
        return self.read_requests_per_1000 if operation.startswith(_READS) else self.write_requests_per_1000


def load_prices(url: str | None = None, storage_options: StorageOptions = None) -> Prices:
    """The default table, with whatever the file at `url` changes."""
    table = tomllib.loads(DEFAULT_TABLE.read_text(encoding="utf-8"))
    if url is not None:
        source = ligate_fs.open_source(url, storage_options)
        if source.size > _MAX_BYTES:
            raise InputError(f"{url} is too large for a price table: the limit is {_MAX_BYTES:,} bytes")
        try:
            changes = tomllib.loads("\n".join(streams.lines(source)))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{url} is not valid TOML: {error}. Write lines such as machine_per_hour = 1.5") from error
        if changes.get("version", VERSION) != VERSION:
            raise InputError(f"{url} is a price table of version {changes['version']!r}; this ligate reads {VERSION}")
        for name, value in changes.items():
            if name not in table:
                raise InputError(f"{url}: there is no price called {name}. The names are {', '.join(table)}")
            _check(url, name, value)
        if not changes:
            raise InputError(f"{url} is empty")
        left_out = [name for name in table if "_per_" in name and name not in (*changes, *_DIVISORS)]
        if left_out and changes.get("currency", "USD").upper() != "USD":
            raise InputError(f"{url} is not in USD, as the defaults are, so it must also give {', '.join(left_out)}")
        table |= changes
    del table["version"]
    return Prices(**table)


def _check(url: str, name: str, value: object) -> None:
    if name == "currency":
        if not isinstance(value, str):
            raise InputError(f'{url}: currency must be text, such as "EUR"')
    elif isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e15:
        raise InputError(f"{url}: {name} must be a number from 0 up, with no quotes or unit, not {value!r}")
    elif name in _DIVISORS and value < 1:
        raise InputError(f"{url}: {name} must be at least 1, not {value}")
