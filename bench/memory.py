"""Measures gpupack's start-up time and peak resident memory, through decisions and a relist.

A real API server takes too long to store this many pods, so ready-made pages are served over plain HTTP.
Run it from the repository's root, after `make`:
    python3 -m bench.memory --nodes 200 --pods 800 6000
"""

import json
import re
import statistics
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from bench.cluster import Cluster, busy_cluster, unlike_requests
from bench.options import count, make_parser
from bench.realistic import live_node, live_pod
from tests.support.client import Client, Json
from tests.support.control_plane import kubeconfig_of
from tests.support.fault_proxy import status_of
from tests.support.gpupack import Gpupack
from tests.support.kube_api import NODES
from tests.support.objects import name_of, pod
from tests.support.server import LoopbackServer

PODS = "/api/v1/pods"
NODES_PER_PAGE, PODS_PER_PAGE = 100, 500  # what gpupack asks for
REPLICAS = 50  # of each Deployment
LIST_TIMEOUT_S = 600
Pages = dict[str, list[bytes]]


def compact(item: Json) -> str:
    return json.dumps(item, separators=(",", ":"))


def paginate(items: Iterable[str], total: int, per_page: int) -> list[bytes]:
    """Each page's continue token is the number of the next."""
    remaining, pages = iter(items), []
    for start in range(0, total, per_page):
        metadata = {"resourceVersion": "1"} | ({"continue": str(len(pages) + 1)} if start + per_page < total else {})
        pages.append(f'{{"metadata":{compact(metadata)},"items":[{",".join(islice(remaining, per_page))}]}}'.encode())
    return pages


def pod_texts(cluster: Cluster, total: int) -> Iterator[str]:
    """The cluster's GPU pods, then pods with no GPU, which are stamped from one text to save time."""
    for number, item in enumerate(cluster.pods):
        yield compact(live_pod(item, f"model-{number // REPLICAS}"))
    plain = pod("web-@NUMBER", {"cpu": "250m", "memory": "512Mi"}, nodeName="@NODE", schedulerName="default-scheduler")
    plain = live_pod(plain, "web")
    plain["metadata"]["uid"], plain["metadata"]["ownerReferences"][0]["uid"] = "@UID", "@OWNER"
    template = compact(plain)
    for number in range(total - len(cluster.pods)):
        text = template.replace("@NUMBER", f"7d9f8b6c54-{number:06}").replace("@UID", str(uuid.uuid4()))
        text = text.replace("@OWNER", str(uuid.UUID(int=number // REPLICAS)))
        yield text.replace("@NODE", name_of(cluster.nodes[number % len(cluster.nodes)]))


class Handler(BaseHTTPRequestHandler):
    server: "PageServer"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if "watch" in query:
            self.watch(url.path, int(query["timeoutSeconds"]))
        elif "spec.nodeName=" in query.get("fieldSelector", ""):
            self.reply(200, b'{"metadata":{"resourceVersion":"1"},"items":[]}')
        elif "/leases/" in url.path and self.server.lease:
            self.reply(200, self.server.lease)
        elif url.path in self.server.pages:
            self.reply(200, self.server.pages[url.path][int(query.get("continue", 0))])
        else:  # no Lease yet, or a pod that gpupack bound, and then missed in the second list
            self.reply(404, compact(status_of(404)).encode())

    def do_POST(self) -> None:
        """Accepts any Binding or Lease."""
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body["kind"] != "Lease":
            return self.reply(201, b"{}")
        body["metadata"]["resourceVersion"] = "1"
        self.server.lease = compact(body).encode()
        return self.reply(200, self.server.lease)

    do_PUT = do_POST

    def watch(self, path: str, timeout_s: int) -> None:
        expired = self.server.expiries[path].acquire(timeout=timeout_s)
        self.reply(200, (compact({"type": "ERROR", "object": status_of(410)}) + "\n").encode() if expired else b"")

    def reply(self, code: int, body: bytes) -> None:
        with suppress(ConnectionError):  # gpupack hangs up on its watches when it stops
            self.send_response(code)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class PageServer(LoopbackServer):
    """As much of an API server as gpupack needs, for the length of a `with` block."""

    def __init__(self, pages: Pages) -> None:
        super().__init__(Handler)
        self.pages = pages
        self.lease = b""
        self.expiries = {path: threading.Semaphore(0) for path in pages}

    def expire_watches(self) -> None:
        for expiry in self.expiries.values():
            expiry.release()


class Result(NamedTuple):
    start_s: float
    relist_s: float
    started_mb: float
    decided_mb: float
    relisted_mb: float
    state_mb: float


HEADINGS = ["Start-up, s", "Relist, s", "Peak MB once ready", "  and after decisions", "  and a relist", "  and /state"]


def peak_mb(gpupack: Gpupack) -> float:
    status = Path(f"/proc/{gpupack.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def download_s(pages: Pages) -> float:
    """The server's own share of start-up, at most."""
    with PageServer(pages) as server, closing(Client(server.server_port)) as client:
        started = time.monotonic()
        for path, bodies in pages.items():
            for number in range(len(bodies)):
                client.send("GET", f"{path}?continue={number}")
        return time.monotonic() - started


def decide(gpupack: Gpupack, cluster: Cluster, decisions: int) -> None:
    names = [name_of(node) for node in cluster.nodes]
    for number, limits in enumerate(unlike_requests(decisions)):
        item = pod(f"new-{number}", limits)
        item["metadata"]["resourceVersion"] = "1"
        if not gpupack.schedule(item, names):
            sys.exit(f"only {number} of {decisions} pods fitted; give more --nodes or fewer --decisions")


def relist_s(gpupack: Gpupack, server: PageServer) -> float:
    def relisted() -> bool:
        return all(len(gpupack.logged(message)) == 2 for message in ("nodes listed", "pods listed"))

    started = time.monotonic()
    server.expire_watches()
    gpupack.wait_for(relisted, "a second list", LIST_TIMEOUT_S)
    return time.monotonic() - started


def has_exactly(gpupack: Gpupack, cluster: Cluster) -> bool:
    summary = gpupack.state()["summary"]
    return (summary["nodes"], summary["pods"]) == (len(cluster.nodes), len(cluster.pods))


def run(directory: Path, cluster: Cluster, pages: Pages, decisions: int) -> Result:
    with PageServer(pages) as server:
        kubeconfig = directory / "kubeconfig"
        kubeconfig.write_text(json.dumps(kubeconfig_of({"server": f"http://127.0.0.1:{server.server_port}"}, {})))
        started = time.monotonic()
        with Gpupack(directory / "gpupack.log", "--kubeconfig", kubeconfig, wait_ready=False) as gpupack:
            gpupack.wait_for(gpupack.is_ready, "gpupack to be ready", LIST_TIMEOUT_S)
            start_s, started_mb = time.monotonic() - started, peak_mb(gpupack)
            decide(gpupack, cluster, decisions)
            decided_mb = peak_mb(gpupack)
            relisted_s, relisted_mb = relist_s(gpupack, server), peak_mb(gpupack)
            gpupack.wait_for(lambda: has_exactly(gpupack, cluster), "/state to count the listed nodes and GPU pods")
            return Result(start_s, relisted_s, started_mb, decided_mb, relisted_mb, peak_mb(gpupack))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--nodes", type=count, default=5000)
    parser.add_argument("--pods", type=count, nargs="+", default=[20_000, 150_000], help="totals, each measured apart")
    parser.add_argument("--decisions", type=count, default=500)
    parser.add_argument("--runs", type=count, default=3)
    arguments = parser.parse_args()
    cluster = busy_cluster(arguments.nodes)
    if min(arguments.pods) < len(cluster.pods):
        parser.error(f"argument --pods: {arguments.nodes} nodes have {len(cluster.pods)} GPU pods; give at least that")
    node_pages = paginate((compact(live_node(node)) for node in cluster.nodes), arguments.nodes, NODES_PER_PAGE)
    print(f"{cluster}; {arguments.decisions} decisions; median (range) of {arguments.runs}", flush=True)
    for total in arguments.pods:
        pages = {NODES: node_pages, PODS: paginate(pod_texts(cluster, total), total, PODS_PER_PAGE)}
        node_kb, pod_kb = sum(map(len, node_pages)) / arguments.nodes / 1e3, sum(map(len, pages[PODS])) / total / 1e3
        print(f"\n{total:,} pods, {len(cluster.pods):,} with GPUs; {pod_kb:.1f} kB a pod and {node_kb:.1f} kB a node")
        print(f"{'Download alone, s':24}{download_s(pages):8.2f}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            results = [run(Path(directory), cluster, pages, arguments.decisions) for _ in range(arguments.runs)]
        for heading, values in zip(HEADINGS, zip(*results, strict=True), strict=True):
            print(f"{heading:24}{statistics.median(values):8.2f} ({min(values):.2f}-{max(values):.2f})", flush=True)


if __name__ == "__main__":
    main()
