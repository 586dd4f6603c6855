"""Reads `--from`: snapshot files, what `kubectl get -o json|yaml` prints, and folders of those."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import chain, pairwise
from typing import Any

import msgspec
from msgspec import Raw, Struct

from rebalancer.cli import snapshot_file
from rebalancer.cli.dump_checks import check_values
from rebalancer.cli.files import MAX_DUMP_BYTES, files_in, label, read_chunks
from rebalancer.cluster.kinds import Kind, kinds
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import WirePod
from rebalancer.cluster.snapshot import Snapshot, Store
from rebalancer.errors import ClusterError, InputError
from rebalancer.kube.decoding import ListDecoder
from rebalancer.policy.documents import read_documents
from rebalancer.report.blind_spots import HOW_TO_DUMP, OWNERS

_MOST_NESTING = 4  # of lists within lists
_BARREN_CHUNKS = 6  # with no item in this many, the first List has ended
# A JSON string cannot hold a line break, so this matches only between two documents.
_BETWEEN_DOCUMENTS = re.compile(rb"\}[ \t\r]*\n(?=\s*\{)")
_KUBECTL_LIST = re.compile(rb'\{\s*"apiVersion": ?"v1",\s*"items": ?\[\s*\{\s*"apiVersion"')


class _Name(Struct, gc=False):
    name: Any = ""


class _Envelope(Struct, rename="camel", gc=False):
    """Enough of any object to tell what it is."""

    kind: str = ""
    api_version: str = ""
    metadata: _Name | None = None
    items: list[Raw] | dict[str, Raw] | None = None  # an operator's object may have any
    version: Any = None


_open = msgspec.json.Decoder(_Envelope).decode


@cache
def _decoder(wire: type[Object]) -> msgspec.json.Decoder[Object]:
    return msgspec.json.Decoder(wire)


def read_dumps(names: Sequence[str], home: str) -> tuple[Snapshot, datetime | None]:
    """With the time at which it was taken, if one of the files is a snapshot."""
    reader = _Reader(home)
    for name in chain.from_iterable(map(files_in, names)):
        reader.read(read_chunks(name, MAX_DUMP_BYTES), label(name))
    store, header = reader.store, reader.header
    sources = ", ".join(map(label, names))
    for needed in ("Node", "Pod"):
        if needed not in reader.seen:
            raise InputError(
                f"no {needed} is in {sources}: use `rebalancer snapshot`, or `{HOW_TO_DUMP}`"
            )
    store.missing = set(header.missing) if header else _left_out(store, reader.seen)
    store.missing -= {name for name, table in store.tables.items() if table}
    store.version = header.server_version if header else None
    try:
        _check_pod_specs(store)
        snapshot = store.snapshot(header.usage if header else None)
        check_values(snapshot.memory)
    except (ClusterError, ValueError, RecursionError) as error:
        raise InputError(f"{sources}: {error}") from None
    return snapshot, header.taken if header else None


def _left_out(store: Store, seen: set[str]) -> set[str]:
    """A List cannot show that a kind has no objects, but pods do show which owners they have.

    An absent ConfigMap counts as not existing: an unknown autoscaler would stop all spreading.
    """
    owners = {pod.owner.kind for pod in store.pods.values() if pod.owner}
    if "ReplicaSet" in owners:
        owners.add("Deployment")
    listed = {kind.name for kind in store.kinds.values() if not (kind.only or kind.opt_in)}
    return listed - seen - ({*OWNERS, "DaemonSet"} - owners)


class _Reader:
    """Where an object comes twice, the later one counts."""

    def __init__(self, home: str) -> None:
        self.store = Store(home)
        self.header: snapshot_file.Header | None = None
        self.seen: set[str] = set()  # kinds with an object, or a list of their own

    def read(self, chunks: Iterator[bytes], source: str) -> None:
        try:
            if not (documents := _documents(self._take_while_reading(chunks), source)):
                raise ValueError("is empty; check that the command that wrote it succeeded")
            for raw, envelope in documents:
                self._take(raw, envelope, _MOST_NESTING)
        except (ValueError, RecursionError) as error:  # msgspec's errors are ValueErrors
            raise InputError(f"{source}: {str(error)[:400]}") from None

    def _take_while_reading(self, chunks: Iterator[bytes]) -> bytes:
        """Takes most items of kubectl's List, which is mostly indentation, and gives the rest."""
        first, rest = next(chunks, b""), io.BytesIO()
        chunks = chain([first], chunks)
        if _KUBECTL_LIST.match(first):
            decoder: ListDecoder[Raw] = ListDecoder(Raw)
            lines = barren = 0
            while barren < _BARREN_CHUNKS and (chunk := next(chunks, b"")):
                lines, barren = lines + chunk.count(b"\n"), barren + 1
                for item in decoder.feed(chunk):
                    barren = 0
                    self._take(item, _open(item), _MOST_NESTING - 1)
            text = decoder.remainder()
            rest.write(b"\n" * (lines - text.count(b"\n")))  # so that an error names the right line
            rest.write(text)
        rest.writelines(chunks)
        return rest.getvalue()

    def _take(self, raw: Raw, envelope: _Envelope, nesting: int) -> None:
        items = envelope.items if isinstance(envelope.items, list) else []
        if envelope.kind == snapshot_file.KIND:
            self._take_header(raw, envelope.version)
        elif not (envelope.kind.endswith("List") or (items and not envelope.kind)):
            if not envelope.kind:
                raise ValueError("holds an object with no `kind`; give it kubectl's output whole")
            self._take_object(raw, envelope)
            return
        if not nesting:
            raise ValueError(f"lists are nested over {_MOST_NESTING} deep, which is the limit")
        # The API server leaves `kind` off the items of a PodList.
        listed = "" if envelope.kind == snapshot_file.KIND else envelope.kind.removesuffix("List")
        if kind := self._kind(listed, envelope.api_version, ""):
            self._store(kind, items)
            return
        for item in items:
            inner = _open(item)
            if not inner.kind:
                inner.kind, inner.api_version = listed, envelope.api_version
            self._take(item, inner, nesting - 1)

    def _take_header(self, raw: Raw, version: object) -> None:
        if version != snapshot_file.VERSION:
            raise ValueError(
                f"is a snapshot of format {version!r}, and this release reads "
                f"{snapshot_file.VERSION}: upgrade the rebalancer"
            )
        if self.header:
            raise ValueError("is a second snapshot; give one at a time")
        self.header = msgspec.json.decode(raw, type=snapshot_file.Header)
        check_values(self.header)
        earlier, self.store = self.store, Store(self.header.state_namespace)
        self.store.tables = earlier.tables

    def _take_object(self, raw: Raw, envelope: _Envelope) -> None:
        name = str(envelope.metadata.name) if envelope.metadata else ""
        if kind := self._kind(envelope.kind, envelope.api_version, name):
            self._store(kind, [raw])

    def _kind(self, kind: str, api_version: str, name: str) -> Kind | None:
        """Not an operator's kind of the same name, such as Knative's Service."""
        found = self.store.kind_of(kind, name)
        if not found:
            _refuse_misspelt(kind, api_version)
        if found and api_version not in ("", found.api_version):
            same_group = api_version.rpartition("/")[0] == found.api_version.rpartition("/")[0]
            return found if same_group else None
        return found

    def _store(self, kind: Kind, items: list[Raw]) -> None:
        decode, current = _decoder(kind.wire).decode, Raw()

        def decoded() -> Iterator[Object]:
            nonlocal current
            for current in items:
                wire = decode(current)
                _check(wire)
                if kind.may_be_in(wire.namespace):
                    yield wire

        try:
            self.store.put(kind, decoded())
        except (ValueError, OverflowError) as error:
            name = (_open(current).metadata or _Name()).name
            raise ValueError(f"{kind.kind} {name!r}: {error}") from None
        self.seen.add(kind.name)


@cache
def _refuse_misspelt(kind: str, api_version: str) -> None:
    """Other kinds are passed over, so `kind: node` would leave out a node without a word."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
    for known in kinds():
        if kind != known.kind and (letters, api_version) == (known.kind.lower(), known.api_version):
            raise ValueError(f"{kind!r} is not a kind; write {known.kind}")


def _documents(data: bytes, source: str) -> list[tuple[Raw, _Envelope]]:
    """JSON as kubectl prints it is only skimmed here. All else goes through the general reader."""
    try:
        return _skim(data)
    except (ValueError, RecursionError):
        documents = read_documents(data, source)
    flat = [each for d in documents for each in (d if isinstance(d, list) else [d])]
    if not all(isinstance(document, dict) for document in flat):
        raise ValueError("holds no Kubernetes objects; run `kubectl get` with -o json or -o yaml")
    return [(raw, _open(raw)) for raw in map(Raw, map(msgspec.json.encode, flat))]


def _skim(data: bytes) -> list[tuple[Raw, _Envelope]]:
    try:
        return [(Raw(data), _open(data))]
    except msgspec.DecodeError as error:
        if "trailing characters" not in str(error):
            raise
    cuts = [0, *(found.end() for found in _BETWEEN_DOCUMENTS.finditer(data)), len(data)]
    parts = [memoryview(data)[start:end] for start, end in pairwise(cuts)]
    return [(Raw(part), _open(part)) for part in parts]


def _check(wire: Object) -> None:
    if not wire.metadata.name:
        raise ValueError("it has no metadata.name")
    if isinstance(wire, WirePod):
        # Replicas share a spec once they are stored, so it is checked then, and only once.
        check_values(wire.metadata)
        check_values(wire.status)
    else:
        check_values(wire)


def _check_pod_specs(store: Store) -> None:
    for pod in {id(pod.spec): pod for pod in store.pods.values()}.values():
        try:
            check_values(pod.spec)
        except ValueError as error:
            raise ValueError(f"Pod {pod.name!r}: spec.{error}") from None
