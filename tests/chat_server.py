"""A stand-in for an OpenAI-compatible endpoint, served on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ChatServer(ThreadingHTTPServer):
    """Answers with `reply(question)`, or the bytes in `body`, after giving each status in `failures`.

    `respond(request)`, if it is set, gives the status and the whole reply instead.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply, self.body, self.failures, self.requests = str.upper, None, [], []
        self.respond = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        sent = {"path": self.path, "key": self.headers["Authorization"], "headers": str(self.headers)}
        self.server.requests.append(body | sent)
        status, whole = self.server.respond(body) if self.server.respond else (200, None)
        self.send_response(self.server.failures.pop(0) if self.server.failures else status)
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        message = {"role": "assistant", "content": self.server.reply(body["messages"][-1]["content"])}
        self.wfile.write(
            self.server.body or json.dumps(whole or {"choices": [{"message": message}]}).encode()
        )

    def log_message(self, *details):
        pass
