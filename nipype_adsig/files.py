"""Writing files so that they appear whole or not at all, and telling files apart by content."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

StrPath = str | Path


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a hidden name beside ``path``, with its suffixes, that becomes ``path`` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
