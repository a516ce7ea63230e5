"""Runs `tocsin serve` on a free loopback port, in a subprocess or in a thread."""

import os
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import requests

from tests.support.commands import TOCSIN_COMMAND
from tests.support.fake_servers import wait_until
from tocsin.config.settings import DashboardSettings, Settings
from tocsin.dashboard.server import DashboardServer
from tocsin.storage.hdfs_uris import get_local_home_directory


class DashboardProcess(NamedTuple):
    url: str  # ends in a slash
    process: subprocess.Popen
    log_path: Path


@contextmanager
def run_dashboard_process(home, *arguments, **environment):
    with tempfile.NamedTemporaryFile() as log:
        command = [
            *TOCSIN_COMMAND,
            "serve",
            "--home",
            str(home),
            "--port",
            "0",
            *map(str, arguments),
        ]
        streams = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, env=os.environ | environment, **streams) as process:
            try:
                url = process.stdout.readline().strip()
                assert url, Path(log.name).read_text()
                yield DashboardProcess(url, process, Path(log.name))
                if process.returncode is None:  # unless the test has killed it
                    process.terminate()
                    assert process.wait(120) == 0, Path(log.name).read_text()
            finally:
                process.kill()


class DashboardClient:
    """A client of the JSON API."""

    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False

    def send_request(self, method, path, **options):
        return self.session.request(method, f"{self.url}api/{path}", timeout=120, **options)

    def get_once(self, path, **parameters):
        response = self.send_request("GET", path, params=parameters)
        assert response.ok, response.text
        return response.json()

    def get(self, path, **parameters):
        """Repeat the request until its response is complete and current."""

        def get_complete_body():
            body = self.get_once(path, **parameters)
            is_pending = body.get("retry") or body.get("scores", ()) is None
            return None if is_pending or False in (body.get("ready"), body.get("current")) else body

        return wait_until(get_complete_body, 120)

    def post(self, path, **body):
        response = self.send_request("POST", path, json=body)
        assert response.ok, response.text
        return response.json()

    def fetch_all_posts(self, **filters):
        """Return the posts of all pages that match `filters`."""
        posts, cursor = [], None
        while True:
            page = self.get_once("posts", cursor=cursor, **filters)
            posts += page["posts"]
            if not (cursor := page["next"]):
                return posts


@contextmanager
def run_dashboard_thread(home, receivers=(), **dashboard):
    settings = Settings(dashboard=DashboardSettings(port=0, **dashboard), receivers=receivers)
    stop_flag = threading.Event()
    server = DashboardServer(get_local_home_directory(home), settings, stop_flag)
    thread = threading.Thread(target=server.serve_until_stopped)
    thread.start()
    api = DashboardClient(server.url)
    try:
        with api.session:
            yield api
    finally:
        stop_flag.set()
        thread.join()
