"""Writing files so that they appear whole or not at all, and telling files apart by content."""

import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

StrPath = str | Path
PARTIAL_PATTERN = re.compile(r"\.partial-[0-9a-f]{8}-(.+)")


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a hidden name beside ``path``, with its suffixes, that becomes ``path`` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        # A write to an open file does not know its name, and the hidden name would tell the user nothing.
        if error.errno and (error.filename is None or str(partial) in map(str, (error.filename, error.filename2))):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: StrPath, text: str) -> str:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return str(path)


def write_json(path: StrPath, content: Any) -> str:
    return write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: StrPath) -> Any:
    return json.loads(Path(path).read_bytes())


def copy_file(source: StrPath, path: StrPath) -> str:
    with atomic(path) as partial:
        shutil.copyfile(source, partial)
    return str(path)


def file_digest(path: StrPath) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """A fingerprint of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
