"""How a build reaches the object stores, in a form that travels to workers."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Settings:
    """Beam's flags of the same names. What is unset is left to each worker's own environment."""

    s3_access_key_id: str | None = field(default=None, repr=False)
    s3_secret_access_key: str | None = field(default=None, repr=False)
    s3_session_token: str | None = field(default=None, repr=False)
    s3_endpoint_url: str | None = field(default=None, repr=False)
    s3_region_name: str | None = None
    s3_verify: str | None = None
    s3_disable_ssl: bool = False
    no_auth: bool = False
    gcs_emulator: str | None = None
    """Beam has no flag for it: this is STORAGE_EMULATOR_HOST."""

    @classmethod
    def from_flags(cls, flags: Sequence[str] = ()) -> "Settings":
        """Picks the stores' flags out of Beam's.

        Endpoints are also taken from the environment, so that workers see the same store.
        Credentials in the environment stay there.
        """
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for setting in fields(cls):
            if setting.default is False:
                parser.add_argument(f"--{setting.name}", action="store_true")
            else:
                parser.add_argument(f"--{setting.name}", nargs="?")
        parser.set_defaults(
            s3_endpoint_url=os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
            gcs_emulator=os.getenv("STORAGE_EMULATOR_HOST"),
        )
        return cls(**vars(parser.parse_known_args(list(flags))[0]))

    def storage_options(self, scheme: str) -> dict[str, Any]:
        """The same, as s3fs or gcsfs takes them."""
        if scheme == "gs":
            host = self.gcs_emulator or "https://storage.googleapis.com"
            return {
                "endpoint_url": (host if "://" in host else f"http://{host}").rstrip("/"),
                "token": "anon" if self.gcs_emulator or self.no_auth else "google_default",
                "access": "read_write",
                "session_kwargs": {"trust_env": True},  # For https_proxy.
            }
        verify = {"true": True, "false": False}.get(str(self.s3_verify).lower(), self.s3_verify)
        return {
            "anon": False,
            "key": self.s3_access_key_id,
            "secret": self.s3_secret_access_key,
            "token": self.s3_session_token,
            "endpoint_url": self.s3_endpoint_url,
            "use_ssl": not self.s3_disable_ssl,
            "client_kwargs": {"region_name": self.s3_region_name, "verify": verify},
        }
