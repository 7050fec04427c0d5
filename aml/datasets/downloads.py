"""Find public files: in `$AML_DATA_DIR`, else in the user's cache, else by download."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from aml.core.errors import DataUnavailableError

# The connect timeout, which is short since a lab may be offline, and the read timeout.
_TIMEOUTS_SECONDS = 5, 30
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The data directory is inside the package in a wheel, and beside it in a checkout.
DATA_DIRECTORY = (
    _PACKAGE_DIRECTORY / "data"
    if (_PACKAGE_DIRECTORY / "data" / "register.toml").exists()
    else _PACKAGE_DIRECTORY.parent / "data"
)


@cache
def load_registry() -> dict[str, Any]:
    return tomllib.loads((DATA_DIRECTORY / "register.toml").read_text(encoding="utf-8"))


def fetch_file(collection: str, name: str) -> Path:
    """Return the path of a checksum-verified file. A corrupt cached copy is downloaded again."""
    import pooch  # imported lazily, since only public data needs its HTTP libraries

    entry = load_registry()[collection]
    checksum = entry["files"][name]
    data_directory = os.environ.get("AML_DATA_DIR")
    if data_directory and (local_path := Path(data_directory, collection, name)).is_file():
        if pooch.file_hash(local_path) != checksum:
            raise DataUnavailableError(
                f"{local_path} is damaged: its checksum is wrong. Replace it, or remove it and run "
                f"`aml fetch {collection}`."
            )
        return local_path
    cached_path = Path(pooch.os_cache("aml"), collection, name)
    if cached_path.is_file() and pooch.file_hash(cached_path) == checksum:
        return cached_path
    problem = (
        f"{cached_path} is damaged" if cached_path.is_file() else f"{name} is not on this machine"
    )
    advice = f"Run `aml fetch {collection}` with a network, or set AML_DATA_DIR to a copy."
    if os.environ.get("AML_OFFLINE", "").lower() not in ("", "0", "false", "no"):
        raise DataUnavailableError(f"{problem}, and AML_OFFLINE forbids the download. {advice}")
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUTS_SECONDS)
    try:
        pooch.retrieve(
            entry["address"] + name, checksum, name, cached_path.parent, downloader=downloader
        )
    except (OSError, ValueError) as error:
        raise DataUnavailableError(
            f"{problem}, and its download failed ({_describe_failure(error)}). {advice}"
        ) from error
    return cached_path


def _describe_failure(error: OSError | ValueError) -> str:
    import requests

    match error:
        case requests.HTTPError(response=requests.Response(status_code=status)):
            return f"HTTP {status}"
        case requests.Timeout():
            return "the server timed out"
        case requests.exceptions.SSLError():
            return "the TLS handshake failed"
        case requests.RequestException():
            return "the connection was refused or dropped"
        case OSError():
            return str(error)
    return "a wrong checksum"


def fetch_collection(collection: str) -> list[Path]:
    return [fetch_file(collection, name) for name in load_registry()[collection]["files"]]
