"""A loopback HTTP server, in threads of its own, that logs every request that reaches it."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Response(NamedTuple):
    status: int = 200
    body: object = None
    """Bytes are sent as they are, and anything else as JSON."""
    headers: dict | None = None


DISCONNECT = Response(0)


class FakeHttpServer:
    """`routes` maps a path to a value, a Response, or a function of the request that gives either.

    Any other path echoes a JSON body.
    """

    def __init__(self, tls_context=None):
        self.requests = []
        self.routes = {}
        http_server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1
            disable_nagle_algorithm = True

            def serve(self):
                length = int(self.headers.get("Content-Length", 0))
                if len(body := self.rfile.read(length)) < length:
                    return
                headers = {name.lower(): value for name, value in self.headers.items()}
                response = http_server.handle_request(
                    Request(self.command, self.path, headers, body)
                )
                if response is DISCONNECT:
                    self.close_connection = True
                    return
                raw = isinstance(response.body, bytes)
                data = response.body if raw else json.dumps(response.body).encode()
                sent = {} if raw else {"Content-Type": "application/json"}
                self.send_response(response.status)
                for name, value in (sent | (response.headers or {})).items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else data)

            do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def process_request_thread(self, request, address):
                with request, suppress(ConnectionError):  # tests kill their clients
                    self.finish_request(request, address)

        self._server = Server(("127.0.0.1", 0), Handler)
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self._server.server_port}"

    def handle_request(self, request):
        self.requests.append(request)
        route = self.routes.get(request.path.partition("?")[0], _echo_request)
        response = route(request) if callable(route) else route
        return response if isinstance(response, Response) else Response(200, response)

    @property
    def posted(self):
        """The JSON body of each POST, in order of arrival."""
        return [request.json for request in self.requests if request.method == "POST"]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _echo_request(request):
    is_json = "json" in request.headers.get("content-type", "")
    return request.json if is_json else {"path": request.path}
