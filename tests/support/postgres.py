"""A real PostgreSQL server on loopback. Tests use the fixtures `postgres_server` and `postgres`."""

import itertools
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.tools import find_tool

USER = "dejarun"
PASSWORD = "Pg7w-hx41kqzm"
_UNPRIVILEGED_ID = 65534
_START_TIMEOUT_SECONDS = 60


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresDatabase:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/{name}"

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def execute(self, query, params=None):
        """Run `query` on a new connection. Return its rows, or None if it has no result set."""
        with self.connect() as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else None


class PostgresServer:
    """A temporary cluster with password authentication. `settings` override postgresql.conf.

    With `certificate`, the PEM text of a private key and its certificate, it also accepts TLS.
    """

    def __init__(self, certificate=None, **settings):
        self.port = find_free_port()
        self._certificate = certificate
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "max_connections": 200,
            "timezone": "UTC",
            **settings,
        }
        self._database_numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._process_options = (
            {"user": _UNPRIVILEGED_ID, "group": _UNPRIVILEGED_ID, "extra_groups": []}
            if os.geteuid() == 0
            else {}
        )

    def __enter__(self):
        self._programs = find_tool("initdb", "postgres").resolve().parent
        self.directory = Path(tempfile.mkdtemp(prefix="dejarun-postgres-"))
        try:
            self._create_cluster()
            self.start_server()
        except BaseException:
            shutil.rmtree(self.directory)
            raise
        return self

    def __exit__(self, *_):
        self.stop_server()
        shutil.rmtree(self.directory)

    def create_database(self):
        name = f"test_{next(self._database_numbers)}"
        PostgresDatabase(self.port, "postgres").execute(f"CREATE DATABASE {name}")
        return PostgresDatabase(self.port, name)

    def start_server(self):
        import psycopg

        options = [f"--{name}={value}" for name, value in self._settings.items()]
        log_file = self.directory / "server.log"
        with log_file.open("a") as log:
            self.process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options],
                cwd=self.directory,
                stderr=log,
                **self._process_options,
            )
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return PostgresDatabase(self.port, "postgres").connect().close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        self.stop_server()
        raise AssertionError(f"PostgreSQL did not start:\n{log_file.read_text()}")

    def stop_server(self):
        """Stop without a checkpoint, as in a crash. `start_server` then recovers the data."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def _create_cluster(self):
        (self.directory / "password").write_text(PASSWORD)
        if self._certificate:
            key_file = self.directory / "server.pem"
            key_file.write_text(self._certificate)
            key_file.chmod(0o600)
            self._settings |= {"ssl": "on", "ssl_cert_file": key_file, "ssl_key_file": key_file}
        if self._process_options:
            for path in (self.directory, *self.directory.iterdir()):
                os.chown(path, _UNPRIVILEGED_ID, _UNPRIVILEGED_ID)
            # The unprivileged user cannot execute programs below a directory such as /root.
            if not all(path.stat().st_mode & stat.S_IXOTH for path in self._programs.parents):
                shutil.copytree(self._programs.parent, self.directory / "programs", symlinks=True)
                self._programs = self.directory / "programs/bin"
        options = "-A scram-sha-256 --pwfile=password -E UTF8 --locale=C --no-sync"
        subprocess.run(
            [self._programs / "initdb", "-D", "data", "-U", USER, *options.split()],
            cwd=self.directory,
            env={**os.environ, "TZ": "UTC"},
            stdout=subprocess.DEVNULL,
            check=True,
            **self._process_options,
        )
