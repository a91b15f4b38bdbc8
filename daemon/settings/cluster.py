"""The Dask cluster on which stations are retrained, if there is one."""

import ipaddress
from typing import Self

from pydantic import Field, model_validator

from daemon.settings.section import FromSettings, Section, split_address
from forecasting.errors import InputError


class Cluster(Section):
    scheduler: str
    ca_file: FromSettings | None = None
    certificate: FromSettings | None = None
    key: FromSettings | None = None  # unless it is in the certificate's file
    trusted_network: bool = False
    wait_seconds: float = Field(default=30, gt=0, le=3600)
    task_seconds: float = Field(default=240, gt=0, le=86400)

    @property
    def encrypted(self) -> bool:
        return self.scheduler.startswith("tls://")

    @model_validator(mode="after")
    def _safe(self) -> Self:
        scheme, _, address = self.scheduler.partition("://")
        try:
            host = split_address(address)[0] if scheme in ("tcp", "tls") else None
        except InputError:
            host = None
        if host is None:
            raise ValueError("write the scheduler as tls://host:port or tcp://host:port")
        if self.encrypted and not (self.ca_file and self.certificate):
            raise ValueError("a tls:// scheduler needs ca_file and certificate")
        if not self.encrypted and (self.ca_file or self.certificate or self.key):
            raise ValueError("certificates are used only with a tls:// scheduler")
        if not (self.encrypted or self.trusted_network or _is_loopback(host)):
            raise ValueError(
                "whoever can reach a tcp:// scheduler can run code on every machine of the cluster. "
                "Use tls://, or set trusted_network = true"
            )
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
