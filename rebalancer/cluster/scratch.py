"""Tells an emptyDir that a new pod fills again from one that holds data.

Kubernetes records no such thing, so it is judged by evidence: the words of the volume's name and
of its mounts, who writes to it, and the image. Evidence of data beats evidence of scratch.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from rebalancer.cluster.podspec import Container, Mount, PodSpec, Volume


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


# These words mean data wherever they stand.
_DATA = _any_of(
    r"""\w*data(dir)? databases? datastore \w*db sqlite\d? \w*storage stores? persist\w* pvc? state
    uploads? media attachments? documents? photos? blobs? chunks? wal journals? (bin|commit|tx)logs?
    raft ledgers? backups? dumps? archives? snapshots? checkpoints? spool buffers? sessions? audit
    workspaces? notebooks? jobs? outputs? results? acme letsencrypt"""
)
# A folder that is named for one of these programs holds its data, though its conf/ does not.
_STORES = r"""redis valkey keydb dragonfly(db)? postgres(ql)? pgsql mysql mariadb percona mongo(db)?
    cassandra scylla(db)? couchdb cockroach(db)? clickhouse influxdb\d? neo4j etcd consul vault
    elasticsearch opensearch solr meilisearch qdrant rabbitmq activemq redpanda pulsar mosquitto
    prometheus alertmanager thanos victoria grafana minio jenkins gitea nexus\d? wordpress n8n"""
# Unless they are told otherwise, these programs keep their data under /tmp.
_STORES_IN_TMP = "kafka kraft zookeeper loki tempo mimir nats jetstream hadoop flink"
_STORE = _any_of(f"{_STORES} {_STORES_IN_TMP}")
_STORE_IN_TMP = _any_of(_STORES_IN_TMP)
_HOME_OF_DATA = _any_of("queues? index indexes indices repos? repositories registry www")
# An image with one of these words only works beside the program that it is named for.
_COMPANION = _any_of("operator exporter controller reloader adapter injector canary proxy k8s")
# These words mean something that a new pod makes or fetches again.
_SCRATCH = _any_of(
    r"""te?mp(dir|fs)? scratch caches? logs? pids? locks? sock(et)?s? shm
    conf(ig)?s? configuration etc generated rendered templates? provisioning
    certs? certificates? cacerts tls ssl truststore keyring secrets? tokens? credentials?
    plugins? extensions? bin binaries scripts? entrypoint tools static assets init helm"""
)
# What the file system's layout sets aside for settings and sockets.
_SYSTEM_FOLDER = re.compile(r"/(etc|(var/)?run)/")
_PROGRAM_LOGS = re.compile(r"/(opt|usr/share)/.*/logs?/$")
# A user with no home of its own has / as one, where tools put their dot folders.
_TOOLS_FOLDER = re.compile(r"/\.[^/]+/$")
_USERS_HOME = re.compile(r"/(root|home(/[^/]+)?)/$")
# An init container's name says whether it fills a volume, or only prepares it for data.
_FILLS = _any_of("copy\\w* cp install\\w* download\\w* fetch\\w* render\\w* generate build unpack")
_PREPARES = _any_of(r"chown chmod perm\w* owner\w* restore seed migrat\w* data db")
# Well-known images whose folders mislead: the image, the folder, and whether it holds data.
_EXCEPTIONS = (
    (r"/(source|image-reflector)-controller$", "/data/", False),
    (r"/(proxyv2|istio-proxy\w*)$", "/var/lib/istio/data/", False),
    (r"/argocd$", "/home/argocd/", False),
    (r"nginx", "/(var/lib|tmp)/nginx/", False),
    (r"/(grafana|loki|k8s-sidecar)$", "/tmp/dashboards/|/var/lib/grafana-search/|/rules/", False),
    (r"/kong", "/kong_prefix/", False),
    (r"/(vault|openbao)\b", "/home/(vault|openbao)/", False),
    (r"/trivy", r"/home/scanner/\.cache/", False),
    (r"/(mongodb|cassandra|scylladb)", r"/\.(mongodb|cassandra)/", False),
    (r"/strimzi/kafka$", "/tmp/", False),
    (r"bitnami.*/keycloak$", "/bitnami/keycloak/|/opt/bitnami/keycloak/data/", False),
    (r"bitnami.*/(\w+search|grafana)$", r"/bitnami/(\w+search|grafana)/", False),
    (r"/airflow$", "/opt/(bitnami/)?airflow/logs/", True),
    (r"linuxserver/|hotio/|home-?assistant|jellyfin|plex", "/config/", True),
    (r"/pihole$", "/etc/pihole/", True),
)


class _Sign(IntEnum):
    """What a piece of evidence shows. The highest wins."""

    NONE = 0
    SCRATCH = 1
    DATA = 2


class _Use(NamedTuple):
    container: Container
    mount: Mount
    running: bool  # False of an init container that ends before the others start


def is_scratch(spec: PodSpec, volume: Volume) -> bool:
    """Whether nothing of value is lost with this emptyDir."""
    return not data_paths(spec, volume)


def data_paths(spec: PodSpec, volume: Volume) -> list[str]:
    """Where the pod writes to this emptyDir what a new pod may not get back.

    A disk-backed volume needs evidence of scratch to be left out. One in memory is seldom meant
    to last, so it needs evidence of data to be counted.
    """
    uses = [
        _Use(container, mount, not init or container.restart_policy == "Always")
        for init, containers in ((False, spec.containers), (True, spec.init_containers))
        for container in containers
        for mount in container.volume_mounts
        if mount.name == volume.name
    ]
    in_memory = bool(volume.empty_dir and volume.empty_dir.medium == "Memory")
    lost = []
    for use in uses:
        if use.running and not use.mount.read_only:
            sign = _weigh(spec, use, uses)
            if sign is _Sign.DATA or (sign is _Sign.NONE and not in_memory):
                lost.append(use.mount.mount_path)
    return list(dict.fromkeys(lost))


def _weigh(spec: PodSpec, use: _Use, uses: list[_Use]) -> _Sign:
    """All the evidence about the folder that one mount writes to."""
    folder = _folder(use.mount.mount_path)
    if (known := _exception(use.container.image, folder)) is not _Sign.NONE:
        return known
    if _is_default_home(spec, use):
        return _Sign.DATA
    # Each subPath is a folder of its own, which every container that mounts it may name anew.
    sign = _Sign.NONE
    for _, mount, running in uses:
        same = mount.sub_path == use.mount.sub_path
        if same or "" in (mount.sub_path, use.mount.sub_path):
            seen = _mount_sign(mount.name, mount.sub_path, mount.mount_path)
            # An init container's /tmp/target says nothing of what is kept there later.
            if (same and running) or seen is _Sign.DATA:
                sign = max(sign, seen)
    if sign is not _Sign.NONE:
        return sign
    if _stores(use.container.image):
        return _Sign.DATA
    filled = any(
        not other.running
        and not other.mount.read_only
        and other.mount.sub_path in ("", use.mount.sub_path)
        and _fills(other.container.name)
        for other in uses
    )
    if folder == "/config/":
        # A program that is handed no settings there keeps its own, often in an SQLite file.
        filled |= any(o.container is not use.container and not _prepares(o) for o in uses)
    return _Sign.SCRATCH if filled and not _USERS_HOME.match(folder) else _Sign.NONE


def _is_default_home(spec: PodSpec, use: _Use) -> bool:
    """Whether this is the /tmp of a store that was given no other place for its data."""
    if _folder(use.mount.mount_path) != "/tmp/":
        return False
    if not any(map(_STORE_IN_TMP.fullmatch, _stores(use.container.image))):
        return False
    disks = {volume.name for volume in spec.volumes if volume.holds_data}
    # A StatefulSet's pod lists its claims among its volumes, so those are seen here too.
    return not any(
        mount.name in disks
        and not mount.read_only
        and _mount_sign(mount.name, mount.sub_path, mount.mount_path) is _Sign.DATA
        for mount in use.container.volume_mounts
    )


@lru_cache(maxsize=8192)
def _mount_sign(name: str, sub_path: str, path: str) -> _Sign:
    folder = _folder(path)
    if folder == "/dev/shm/":
        return _Sign.SCRATCH
    names, words = _words(f"{name} {sub_path}"), _words(path)
    if any(_DATA.fullmatch(word) and not _STORE.fullmatch(word) for word in names + words):
        return _Sign.DATA
    if _SYSTEM_FOLDER.match(folder) or _PROGRAM_LOGS.match(folder):
        return _Sign.SCRATCH
    # Bitnami's charts lay the parts of one volume over the program's own read-only folders.
    if sub_path and folder.startswith("/opt/bitnami/"):
        return _Sign.SCRATCH
    if _ends_in_store(words, folder.startswith("/var/lib/")) or (
        _ends_in_store(names) and not _has_scratch_word(names, but="log logs")
    ):
        return _Sign.DATA
    if folder == "/config/":
        return _Sign.NONE
    # Data is often put in a folder under /tmp or static/, so only the last name of those counts.
    leaf = _words(path.rstrip("/").rpartition("/")[2])
    scratch = "run" in names or _TOOLS_FOLDER.match(folder) or _has_scratch_word(names + leaf)
    if scratch or _has_scratch_word(words, but="tmp temp static assets"):
        return _Sign.SCRATCH
    return _Sign.NONE


def _ends_in_store(words: list[str], inside: bool = False) -> bool:
    """True of /tmp/loki, but not of /loki/config. Brokers and databases call their data logs."""
    for word in words:
        if _STORE.fullmatch(word) or _HOME_OF_DATA.fullmatch(word):
            inside = True
        elif _has_scratch_word([word], but="log logs"):
            inside = False
    return inside


def _has_scratch_word(words: list[str], but: str = "") -> bool:
    return any(_SCRATCH.fullmatch(word) for word in words if word not in but.split())


@lru_cache(maxsize=8192)
def _exception(image: str, folder: str) -> _Sign:
    for images, folders, data in _EXCEPTIONS:
        if re.fullmatch(folders, folder) and re.search(images, _repository(image)):
            return _Sign.DATA if data else _Sign.SCRATCH
    return _Sign.NONE


@lru_cache(maxsize=4096)
def _stores(image: str) -> tuple[str, ...]:
    """The stores that an image is named for."""
    words = _words(_repository(image).rpartition("/")[2])
    return () if any(map(_COMPANION.fullmatch, words)) else tuple(filter(_STORE.fullmatch, words))


@lru_cache(maxsize=4096)
def _fills(init_container: str) -> bool:
    words = _words(init_container)
    return any(map(_FILLS.fullmatch, words)) and not any(map(_PREPARES.fullmatch, words))


def _prepares(use: _Use) -> bool:
    return use.mount.read_only or any(map(_PREPARES.fullmatch, _words(use.container.name)))


def _repository(image: str) -> str:
    return "/" + re.sub(r"(:[^/@]*)?(@.*)?$", "", image)


def _folder(path: str) -> str:
    return path.rstrip("/") + "/"


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z][a-z0-9]*", text.lower())
