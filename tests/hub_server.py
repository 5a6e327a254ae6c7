"""A stand-in for the model hub, served on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HubServer(ThreadingHTTPServer):
    """Serves what was pushed to it, or only the status in `failure`. Like some mirrors, it has no `tree`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.heads, self.commits, self.requests, self.failure = {}, {}, [], None
        self.broken_file = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def push(self, name, folder):
        files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        commit = self.heads[name] = _digest(b"".join(files.values()))
        self.commits[commit] = files
        return commit

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append(path)
        asked = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|resolve)/(\w+)/?(.*))?", path)
        name, kind, revision, file = asked.groups() if asked else [None] * 4
        commit = hub.heads.get(name) if revision in (None, "main") else revision
        if hub.failure or commit not in hub.commits:
            return self.send_error(hub.failure or 404)
        files = hub.commits[commit]
        if kind == "resolve" and file == hub.broken_file:
            return self.send_error(403)
        listing = {"id": name, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
        body = files[file] if kind == "resolve" else json.dumps(listing).encode()
        self.send_response(200)
        for header, value in {
            "X-Repo-Commit": commit,
            "ETag": _digest(body),
            "Content-Length": len(body),
        }.items():
            self.send_header(header, str(value))
        self.end_headers()
        return self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *details):
        pass
