"""The floor for a live command: fetches the lists that it reads, and decodes none of them."""

import json
import os
import ssl
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError


def download(paths: list[str]) -> None:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    opener.addheaders = [("Authorization", f"Bearer {token}")]

    def fetch(path: str) -> None:
        try:
            with opener.open(cluster["server"] + path) as reply:
                while reply.read(1 << 20):
                    pass
        except HTTPError as error:
            if error.code != 404:  # a custom resource need not be installed
                raise

    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(fetch, paths))


if __name__ == "__main__":
    download(sys.argv[1:])
