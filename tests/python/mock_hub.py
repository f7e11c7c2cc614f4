"""As much of the Hugging Face hub as a download needs, on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        asked = re.fullmatch("/api/models/([^/]+/[^/]+)(?:/revision/(.+))?()", path)
        asked = asked or re.fullmatch("/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        name, revision, file = asked.groups() if asked else (None, None, None)
        if hub.is_down:
            return self.answer(503)
        if name not in hub.models:
            return self.answer(404, error="RepoNotFound")
        if revision not in (None, "main", "v1", COMMIT):
            return self.answer(404, error="RevisionNotFound")
        files = hub.models[name]
        if not file:
            listing = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}
            return self.answer(200, json.dumps(listing).encode())
        if files[file] is None:
            return self.answer(401, error="GatedRepo")
        if self.command == "GET":
            hub.downloads.append(file)
        return self.answer(200, files[file])

    do_HEAD = do_GET

    def answer(self, status, body=b"", error=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        if error:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    """`models` has the bytes of each file of each repository, or None for a gated file. Another
    process finds it with HF_ENDPOINT set to `url`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.downloads, self.is_down = {}, [], False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
