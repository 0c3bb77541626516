"""Fetching through the real hub client, from a server that the test starts."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

FETCH = """
import sys
from agentx.artifacts.errors import InputError
from agentx.compiler.models.hub import fetch
for name in sys.argv[1:]:
    try:
        print(fetch(name, "q4_0"))
    except InputError as error:
        print(error)
"""


@pytest.fixture
def hub(checkpoint, tmp_path):
    repositories = {
        "acme/tiny": {path.name: path.read_bytes() for path in checkpoint.iterdir()} | {"unused.bin": b"x"},
        "acme/tiny-GGUF": {"tiny-Q4_0.gguf": b"four", "tiny-Q8_0.gguf": b"eight"},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, _, file = self.path.partition("?")[0].removeprefix("/api/models")[1:].partition("/resolve/main/")
            files = repositories.get(name, {})
            listing = json.dumps({"id": name, "siblings": [{"rfilename": each} for each in files]}).encode()
            body = files.get(file, b"") if file else listing
            self.send_response(200 if files and body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    def fetch(*names, offline=False):
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": str(int(offline)),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", FETCH, *names]
        ran = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
        return ran.stdout.splitlines()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield fetch
        server.shutdown()


def test_models_come_from_the_hub_and_then_from_its_cache(hub, checkpoint):
    names = ["acme/tiny", "acme/tiny-GGUF", "acme/tiny-GGUF:q8_0", "acme/tiny-GGUF/tiny-Q8_0.gguf"]
    folder, *files = found = hub(*names)
    assert sorted(path.name for path in Path(folder).iterdir()) == sorted(path.name for path in checkpoint.iterdir())
    assert [Path(file).read_bytes() for file in files] == [b"four", b"eight", b"eight"]
    assert hub(*names, offline=True) == found


def test_a_wrong_name_says_what_to_do(hub):
    unknown, quant, malformed = hub("acme/absent", "acme/tiny-GGUF:q2_k", "tiny")
    assert "acme/absent: no such file or folder, and the hub did not give it" in unknown
    assert "has no q2_k file" in quant and "tiny-Q8_0.gguf" in quant
    assert "owner/name" in malformed
