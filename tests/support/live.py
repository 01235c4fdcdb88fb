"""A real daemon process on loopback, and a server that records what is posted to it."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
import yaml

from support.requirements import program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(look, seconds=60):
    """The first true value of `look`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def session():
    client = requests.Session()
    client.trust_env = False
    return client


def answers(url, **options):
    try:
        return session().get(url, timeout=5, **options).ok
    except requests.ConnectionError:
        return False


class Daemon:
    def __init__(self, folder, config):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url, self.path = f"http://127.0.0.1:{self.port}", folder / "plant.yaml"
        self.client = session()
        self.configure(config)

    def configure(self, config):
        self.config = config | {
            "daemon": {"listen": f"127.0.0.1:{self.port}", **config.get("daemon", {})}
        }
        self.path.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def start(self, **options):
        with (self.folder / "out").open("ab") as out, (self.folder / "err").open("ab") as err:
            command = [sys.executable, "-m", "farwatch", "run", "-c", self.path]
            self.process = subprocess.Popen(command, stdout=out, stderr=err, **options)
        verify = self.client.verify
        eventually(
            lambda: self.process.poll() is not None or answers(f"{self.url}/readyz", verify=verify),
            120,
        )
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "err").read_text()

    def call(self, method, path, body=None, status=200, **options):
        options |= {"data": body} if isinstance(body, bytes | str) else {"json": body}
        reply = self.client.request(method, f"{self.url}/api/v1/{path}", timeout=60, **options)
        assert reply.status_code == status, reply.text
        return reply.json()

    def post(self, body, **options):
        return self.call("POST", "samples", body, **options)

    def report(self):
        return self.call("GET", "report")


class Receiver(ThreadingHTTPServer):
    def __init__(self, tls=None):
        self.messages, self.arrivals, self.status = [], [], 200
        self.calls, self.retry_after, self.answer = [], 0, lambda _: self.status
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(raw := self.rfile.read(int(self.headers["Content-Length"])))
                receiver.calls.append((time.monotonic(), len(raw)))
                if (status := receiver.answer(raw)) == 200:
                    receiver.arrivals.append(time.perf_counter())
                    receiver.messages.append(body)
                self.send_response(status)
                self.send_header("Retry-After", str(receiver.retry_after))
                self.send_header("Content-Length", "0")
                self.end_headers()

            def do_GET(self):
                receiver.arrivals.append(time.perf_counter())
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    @property
    def alerts(self):
        return [alert for message in self.messages for alert in message["alerts"]]


@contextmanager
def alertmanager_for(folder, webhook=None):
    """A real one, with its default timings."""
    receiver = {"name": "all"} | ({"webhook_configs": [{"url": webhook}]} if webhook else {})
    config = {"route": {"receiver": "all"}, "receivers": [receiver]}
    (folder / "am.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus-alertmanager", "alertmanager"),
        f"--web.listen-address={address}",
        f"--config.file={folder}/am.yaml",
        f"--storage.path={folder}/am",
        "--cluster.listen-address=",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: answers(f"http://{address}/-/ready"))
            yield f"http://{address}"
        finally:
            process.kill()
