"""The text of a file that a person saved."""

import json
import re
from pathlib import Path

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_text(path: Path, mebibytes: int, encoding: str | None = None) -> str:
    """UTF-8 or UTF-16, unless told. Bytes of another encoding stay escaped, and matter only in a name or a value."""
    with open(path, "rb") as file:
        data = file.read(mebibytes * 2**20 + 1)
    if len(data) > mebibytes * 2**20:
        raise ValueError(f"the file is over the limit of {mebibytes} MiB")
    try:
        return data.decode(encoding or json.detect_encoding(data), "surrogateescape").removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try cp1252") from None


def undecoded(text: str) -> bool:
    return bool(_UNDECODED.search(text))
