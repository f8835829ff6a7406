"""The two routes of Hugging Face's hub that `hearth pull` uses, on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "owner/tiny"
PAGE_ENTRIES = 4
LARGE_BYTES = 100_000


class Seen(NamedTuple):
    file: str | None  # None for the list.
    start: int
    authorization: str | None


def entry(name, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    listed = {"type": "file", "path": name, "size": len(data), "oid": blob}
    if len(data) > LARGE_BYTES:
        # The first is then the hash of a pointer to the file.
        listed |= {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(data).hexdigest()}}
    return listed


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=(), cut=None):
        self.send_response(status)
        for header in (("Content-Length", len(body)), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[:cut])

    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        before, found, name = url.path.partition(f"/resolve/{hub.revision}/")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.seen.append(Seen(unquote(name) or None, start, self.headers["Authorization"]))
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401)
        elif url.path == f"/api/models/{REPOSITORY}/tree/{hub.revision}":
            self.list_files(url.path, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif not found or before != f"/{REPOSITORY}":
            self.answer(404)
        elif hub.store:
            self.answer(302, headers=[("Location", hub.store.url + self.path)])
        else:
            self.send_file(unquote(name), start if hub.resumes else 0)

    def list_files(self, path, start):
        hub, end = self.server, start + PAGE_ENTRIES
        entries = [{"type": "directory", "path": "onnx"}]
        entries += [entry(*file) for file in hub.files.items()]
        link = [("Link", f'<{hub.url}{path}?recursive=true&cursor={end}>; rel="next"')]
        self.answer(200, json.dumps(entries[start:end]).encode(), link[: end < len(entries)])

    def send_file(self, name, start):
        data, faults = self.server.files[name], self.server.faults.get(name, iter(()))
        fault = next(faults, None)
        if fault == "busy":
            return self.answer(503)
        data = fault if isinstance(fault, bytes) else data
        part = [("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")] if start else []
        cut = fault if isinstance(fault, int) else None
        self.answer(206 if start else 200, data[start:], part, cut)


class MockHub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.revision = "main"
        self.token = None
        self.store = None  # Another hub, to which downloads are redirected.
        self.resumes = True
        # By file, an iterator with an item for each request: "busy", other bytes, or where to cut.
        self.faults = {}
        self.seen = []

    def starts(self, name):
        return [each.start for each in self.seen if each.file == name]

    def downloads(self):
        return {each.file for each in self.seen} - {None}


@contextmanager
def mock_hub(files):
    with MockHub(files) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.shutdown()
