"""Headless Chromium, and a reverse proxy to put between it and gpupack."""

import json
import os
import shutil
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from tests.support.client import Client, Json

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
FLAGS += " --disable-component-update --disable-dev-shm-usage --window-size=1440,900"
PROXY_PATH = "/some/where"


def start_chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Proxy(ThreadingHTTPServer):
    """Serves a port under PROXY_PATH and records each status. `edit` changes /state, and `down` drops connections."""

    def __init__(self, port: int, edit: Callable[[Json], None] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream, self.edit, self.down = Client(port), edit, False
        self.state_statuses: list[int] = []
        self.url = f"http://127.0.0.1:{self.server_port}{PROXY_PATH}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self.upstream.close()


class Forwarder(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        if self.server.down or not self.path.startswith(PROXY_PATH):
            return
        path = self.path.removeprefix(PROXY_PATH)
        headers = {name: value for name, value in self.headers.items() if name != "Accept-Encoding"}
        status, reply_headers, body = self.server.upstream.send("GET", path, headers=headers)
        if path.startswith("/state"):
            self.server.state_statuses.append(status)
            if status == 200 and self.server.edit:
                self.server.edit(state := json.loads(body))
                body = json.dumps(state).encode()
        self.send_response_only(status)
        for name, value in reply_headers.items():
            if name != "Content-Length":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
