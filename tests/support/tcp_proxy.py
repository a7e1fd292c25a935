"""A loopback TCP proxy that can partition its clients from the server behind it."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._is_forwarding = threading.Event()
        self._is_forwarding.set()
        self._sockets = set()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def start_partition(self):
        """Hold back all data, without closing any connection."""
        self._is_forwarding.clear()

    def end_partition(self, reset_connections=False):
        """Deliver the data that was held back or, with `reset_connections`, drop it."""
        for connection in list(self._sockets) if reset_connections else ():
            _shut_down(connection)
        self._is_forwarding.set()

    def close(self):
        _shut_down(self._listener)
        self._listener.close()
        self.end_partition(reset_connections=True)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve_client, args=(client,), daemon=True).start()

    def _serve_client(self, client):
        address = "127.0.0.1", self._target_port
        with client, suppress(OSError), socket.create_connection(address) as target:
            for connection in (client, target):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.add(connection)
            reverse = threading.Thread(target=self._copy_data, args=(target, client), daemon=True)
            reverse.start()
            self._copy_data(client, target)
            reverse.join()

    def _copy_data(self, source, destination):
        with suppress(OSError):
            while data := source.recv(2**16):
                self._is_forwarding.wait()
                destination.sendall(data)
        self._is_forwarding.wait()
        self._sockets.discard(source)
        _shut_down(destination)


def _shut_down(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
