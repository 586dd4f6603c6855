"""Files that the user names, where - is standard input or output."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from rebalancer.errors import InputError, RebalancerError
from rebalancer.policy.schema import Policy

STREAM = "-"
MAX_POLICY_BYTES = 1 << 20  # the most that a ConfigMap holds
MAX_DUMP_BYTES = 2 << 30
_DUMP_SUFFIXES = (".json", ".yaml", ".yml")
_CHUNK = 1 << 20


def label(name: str) -> str:
    return "standard input" if name == STREAM else name


def files_in(name: str) -> list[str]:
    """A folder stands for the JSON and YAML files below it that are not hidden, by name."""
    if name == STREAM or not os.path.isdir(name):
        return [name]

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; check its permissions")

    found = []
    for folder, folders, files in os.walk(name, onerror=refuse):
        folders[:] = [inner for inner in folders if not inner.startswith(".")]
        found += [
            os.path.join(folder, file)
            for file in files
            if file.lower().endswith(_DUMP_SUFFIXES) and not file.startswith(".")
        ]
    if not found:
        raise InputError(f"{name}: holds no .json, .yaml or .yml file; check the path")
    return sorted(found)


def read_chunks(name: str, limit: int) -> Iterator[bytes]:
    too_large = InputError(f"{label(name)}: larger than {limit >> 20:,} MiB, which is the limit")
    try:
        with open(0 if name == STREAM else name, "rb", closefd=name != STREAM) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            total = 0
            while chunk := file.read(_CHUNK):
                if (total := total + len(chunk)) > limit:
                    raise too_large
                yield chunk
    except OSError as error:
        raise InputError(f"cannot read {label(name)}: {error.strerror}; check the path") from None


def read_policy(name: str) -> tuple[Policy, list[str]]:
    """With notes on what the import of a descheduler's policy changed."""
    if not name:
        return Policy(), []
    from rebalancer.policy.load import load_policy

    return load_policy(b"".join(read_chunks(name, MAX_POLICY_BYTES)), label(name))


def write_stdout(chunks: Iterable[bytes]) -> None:
    """A reader that leaves early, as `head` does, is no error."""
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise RebalancerError(f"cannot write the output: {error.strerror}") from None


@contextlib.contextmanager
def replacing(name: str) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, and only its owner can read it."""
    path = Path(name).resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {name}: not a regular file; name one, or - for stdout")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".rebalancer-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}; choose another path") from None
