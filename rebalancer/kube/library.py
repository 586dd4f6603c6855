"""The HTTP layer of kubernetes-asyncio, without its generated models and APIs.

The library's `__init__` files import all 1,300 of those, which the gateway never uses: 35 MiB and
a fifth of a second for every command. So its packages are stood up empty for two imports, and
taken down again, which leaves a later, ordinary import of the library as it would have been.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec

__all__ = ["Configuration", "RESTClientObject"]
_ROOT = "kubernetes_asyncio"


@contextmanager
def _empty_packages() -> Iterator[None]:
    before = set(sys.modules)
    for name in (_ROOT, f"{_ROOT}.client"):
        if name not in before and (spec := find_spec(name)):
            sys.modules[name] = module_from_spec(spec)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            if name.startswith(_ROOT):
                del sys.modules[name]


with _empty_packages():
    from kubernetes_asyncio.client.configuration import Configuration
    from kubernetes_asyncio.client.rest import RESTClientObject
