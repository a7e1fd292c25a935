"""Real `dejarun serve` and `dejarun worker` processes that share a PostgreSQL history."""

import os
import re
import signal
import subprocess
import sys

from tests.support.polling import wait_until
from tests.support.server import TOKEN, Server, send_request
from tests.support.tcp_proxy import TcpProxy


class Host(Server):
    """A server or worker that can be restarted. With `use_proxy`, `proxy` can partition it."""

    def __init__(self, directory, database, arguments, log_file, use_proxy):
        self.proxy, url = None, database.url
        if use_proxy:
            self.proxy = TcpProxy(database.port)
            url = url.replace(f":{database.port}/", f":{self.proxy.port}/")
        self._env = {**os.environ, "DEJARUN_HISTORY": url, "DEJARUN_API_TOKEN": TOKEN}
        self._directory, self._arguments, self._log_file = directory, arguments, log_file
        self.start_process()

    def start_process(self):
        self.port = None
        with self._log_file.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dejarun_cli", *self._arguments, "--port", "0"],
                cwd=self._directory,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def read_port(self):
        """Wait until the process listens. Return False if it exits first."""
        with self.process.stdout as stdout:
            line = stdout.readline()
        self.port = int(line.rpartition(":")[2]) if line else None
        return bool(line)

    @property
    def log(self):
        return self._log_file.read_text()

    def read_metric(self, name):
        text = send_request(self.port, "GET", "/metrics").body.decode()
        return sum(map(float, re.findall(rf"^dejarun_{name}(?:{{.*}})? (\S+)$", text, re.M)))

    def kill_process(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()


class Cluster:
    def __init__(self, directory, database):
        self.directory, self.database, self.hosts = directory, database, []

    def start_hosts(self, *commands, directory=None, use_proxy=False):
        """Start a process for each of `commands`, such as "worker", and wait until all listen."""
        hosts = []
        for command in commands:
            log_file = self.directory / f"host-{len(self.hosts)}.log"
            hosts.append(
                Host(
                    directory or self.directory, self.database, command.split(), log_file, use_proxy
                )
            )
            self.hosts.append(hosts[-1])
        for host in hosts:
            assert host.read_port(), host.log
        assert all("ERROR" not in host.log for host in hosts), hosts[0].log
        return hosts

    def get_status(self, run):
        return self.database.execute("SELECT status FROM dejarun.runs WHERE id = %s", [run])[0][0]

    def wait_for_status(self, run, status):
        wait_until(lambda: self.get_status(run) == status, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for host in self.hosts:
            host.kill_process()
            if host.proxy:
                host.proxy.close()
            assert error_type or "Traceback" not in host.log, host.log
