"""The Cloud Storage emulator, behind a proxy that records requests and can fail them."""

import http.client
import json
import subprocess
import sys
import uuid

import pytest
from google.cloud.storage import Client

from model import storage
from model.storage import gcs
from tests.support.servers import Handler, free_port, serve

EMULATOR = """
import sys, threading
from gcp_storage_emulator.server import create_server
create_server("127.0.0.1", int(sys.argv[1]), in_memory=True).start()
print("ready", flush=True)
threading.Event().wait()
"""


def encrypted(resource, key):
    """Under a customer-managed key a listing has no checksums. Under a customer-supplied one, nor has an object."""
    for item in resource.get("items", [resource] if key == "supplied" else []):
        item.pop("crc32c", None)
        item.pop("md5Hash", None)
    return resource


class Proxy(Handler):
    def answer(self):
        if self.server.requester_pays and "userProject=" not in self.path:
            message = "Bucket is a requester pays bucket but no user project provided."
            self.reply(400, {"error": {"code": 400, "message": message}})
            return
        if status := self.server.fault(self.command, self.path):
            self.reply(status, {"error": {"code": status, "message": "Google's own reason"}})
            return
        connection = http.client.HTTPConnection("127.0.0.1", self.server.emulator_port)
        connection.request(self.command, self.path, self.body, dict(self.headers))
        response = connection.getresponse()
        content = response.read()
        if self.server.key and response.status == 200 and self.command == "GET" and "alt=media" not in self.path:
            content = json.dumps(encrypted(json.loads(content), self.server.key)).encode()
        self.server.requests.append((self.command, self.path, len(content)))
        skipped = ("content-length", "date", "server", "connection")
        self.reply(response.status, content, [item for item in response.getheaders() if item[0].lower() not in skipped])


@pytest.fixture(scope="session")
def emulator_port():
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", EMULATOR, str(port)], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        yield port
        process.kill()


@pytest.fixture
def proxy(emulator_port, monkeypatch, tmp_path):
    server = serve(
        Proxy, emulator_port=emulator_port, requests=[], fault=lambda method, path: None, key=None, requester_pays=False
    )
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{server.address}")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(gcs, "RETRY", gcs.RETRY.with_delay(0.01, 0.05).with_timeout(2))
    storage._cloud.cache_clear()
    yield server
    server.shutdown()
    storage._cloud.cache_clear()


@pytest.fixture
def bucket(proxy):
    return f"gs://{Client(project='test').create_bucket(f'b{uuid.uuid4().hex}').name}"
