"""A model hub on loopback, for the real client. Its routes, statuses and headers are those that the client reads."""

import json
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

_COMMIT = "c" * 40


class Hub:
    """`repositories` has each one's files. A file is bytes, or a number for one that is only ever asked for its size.

    `gated` has the token that may read each gated repository, and `fetched` the files that were downloaded.
    """

    def __init__(self):
        self.repositories, self.gated, self.fetched = {}, {}, []
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                status, headers, body = answer(self.command, unquote(urlsplit(self.path).path), token)
                self.send_response(status)
                for name, value in {"Content-Length": _size(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, name, folder):
        self.repositories[name] = {path.name: path.read_bytes() for path in folder.iterdir()}

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, path, token):
        is_api = path.startswith("/api/")
        owner, name, *rest = path.removeprefix("/api/models").removeprefix("/datasets").strip("/").split("/")
        repository = f"{owner}/{name}"
        if (files := self.repositories.get(repository)) is None:
            return _refusal(404 if token else 401, "RepoNotFound", "Repository not found")
        if is_api:
            tree = [{"type": "file", "path": n, "size": _size(body), "oid": _tag(n, body)} for n, body in files.items()]
            return 200, {}, json.dumps(tree if rest[:1] == ["tree"] else {"id": repository, "sha": _COMMIT}).encode()
        if token == "fine-grained":
            return _refusal(403, None, "This token may not read gated repositories")
        if self.gated.get(repository, token) != token:
            return _refusal(403 if token else 401, "GatedRepo", f"Access to model {repository} is restricted")
        if (file := "/".join(rest[2:])) not in files:
            return _refusal(404, "EntryNotFound", "Entry not found")
        self.fetched += [file] * (method == "GET")
        return 200, {"X-Repo-Commit": _COMMIT, "ETag": f'"{_tag(file, files[file])}"'}, files[file]


def _size(body):
    return body if isinstance(body, int) else len(body)


def _tag(name, body):
    return sha1(name.encode() + (b"" if isinstance(body, int) else body)).hexdigest()


def _refusal(status, code, message):
    return status, {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {}), b""


def loopback_hub(tmp_path, monkeypatch):
    """For a fixture. The client asks only this hub, has empty caches, and is not logged in."""
    hub = Hub()
    settings = {
        "ENDPOINT": hub.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache/hub"),
        "HF_ASSETS_CACHE": str(tmp_path / "cache/assets"),
        "HF_TOKEN_PATH": str(tmp_path / "cache/token"),
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    yield hub
    hub.stop()
