"""The routes of Hugging Face's hub that `hearth pull` uses, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "0123"
REPOSITORY = "owner/tiny"
PAGE_ENTRIES = 4
LARGE_BYTES = 100_000
BUSY = (503, {"Retry-After": "0"})


class Seen(NamedTuple):
    file: str | None  # None for the API.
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
        route = re.fullmatch(
            "(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)", url.path
        )
        repository, kind, revision, name = route.groups()
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.seen.append(Seen(unquote(name) or None, start, self.headers["Authorization"]))
        files = hub.files if repository == REPOSITORY else hub.others.get(repository)
        if hub.pushed and revision != COMMIT:
            files = hub.pushed
        if fault := next(hub.faults.get(kind, iter(())), None):
            self.answer(fault[0], headers=fault[1].items())
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401)
        elif files is None or revision not in (hub.revision, COMMIT):
            self.answer(404)
        elif kind == "revision":
            body = json.dumps({"sha": COMMIT} | (hub.description or {})).encode()
            self.answer(404 if hub.description is None else 200, body)
        elif kind == "tree":
            self.list_files(files, url.path, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif hub.store:
            self.answer(302, headers=[("Location", hub.store.url + self.path)])
        else:
            self.send_file(unquote(name), files[unquote(name)], start if hub.resumes else 0)

    def list_files(self, files, path, start):
        hub, end = self.server, start + PAGE_ENTRIES
        entries = [{"type": "directory", "path": "onnx"}]
        entries += [entry(*file) for file in files.items()]
        link = [("Link", f'<{hub.url}{path}?recursive=true&cursor={end}>; rel="next"')]
        self.answer(200, json.dumps(entries[start:end]).encode(), link[: end < len(entries)])

    def send_file(self, name, data, start):
        faults = self.server.faults.get(name, iter(()))
        fault = next(faults, None)
        if isinstance(fault, tuple):
            return self.answer(fault[0], headers=fault[1].items())
        data = fault if isinstance(fault, bytes) else data
        part = [("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")] if start else []
        cut = fault if isinstance(fault, int) else None
        self.answer(206 if start else 200, data[start:], part, cut)


class MockHub(ThreadingHTTPServer):
    def __init__(self, files, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = files
        self.revision = "main"
        self.pushed = None  # The files that the branch has once it has been looked up.
        self.description = {}  # More that the API says of the model. None lacks that route.
        self.others = {}  # The files of more repositories, by name.
        self.token = None
        self.store = None  # Another hub, to which downloads are redirected.
        self.resumes = True
        # By file, or "revision" or "tree", an iterator with an item for each request: a status with
        # its headers, other bytes, or where to cut.
        self.faults = {}
        self.seen = []

    def starts(self, name):
        return [each.start for each in self.seen if each.file == name]

    def downloads(self):
        return {each.file for each in self.seen} - {None}


@contextmanager
def mock_hub(files, tls=None):
    with MockHub(files, tls) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.shutdown()
