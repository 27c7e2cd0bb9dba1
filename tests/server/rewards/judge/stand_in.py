"""A chat-completions server on loopback that gives each reply or failure on cue."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


def says(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {}, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def fails(status, message, **error):
    return status, {}, {"error": {"message": message, **error}}


class Request(NamedTuple):
    time: float
    path: str
    headers: Any
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]


class StandIn(ThreadingHTTPServer):
    """`reply(request)` gives the judge's text, or a status, headers and body, or `None` to hang up."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.reply = [], None

    def __enter__(self):
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(request := Request(time.monotonic(), self.path, self.headers, body))
        if (reply := self.server.reply(request)) is None:
            return
        status, headers, content = says(reply) if isinstance(reply, str) else reply
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass
