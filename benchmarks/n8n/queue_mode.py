"""n8n in queue mode: a main process, one worker, Redis and PostgreSQL."""

import subprocess

from benchmarks.n8n.server import (
    INSTALL_DIRECTORY,
    N8nDeployment,
    install_n8n,
    start_process,
    stop_process,
)
from tests.support import postgres

_REDIS = INSTALL_DIRECTORY / "redis" / "bin" / "redis-server"
_WORKER_CONCURRENCY = 64  # as dejarun's default


class N8nQueueDeployment(N8nDeployment):
    def __init__(self, database_server, directory):
        self._database, self._redis_port = (
            database_server.create_database(),
            postgres.find_free_port(),
        )
        settings = {
            "EXECUTIONS_MODE": "queue",
            "DB_TYPE": "postgresdb",
            "DB_POSTGRESDB_HOST": "127.0.0.1",
            "DB_POSTGRESDB_PORT": str(self._database.port),
            "DB_POSTGRESDB_DATABASE": self._database.name,
            "DB_POSTGRESDB_USER": postgres.USER,
            "DB_POSTGRESDB_PASSWORD": postgres.PASSWORD,
            "QUEUE_BULL_REDIS_HOST": "127.0.0.1",
            "QUEUE_BULL_REDIS_PORT": str(self._redis_port),
            "N8N_ENCRYPTION_KEY": "benchmark",
            "N8N_WORKER_SERVER_ADDRESS": "127.0.0.1",
        }
        super().__init__(directory, settings)
        self._other_processes = []

    def start_server(self):
        install_n8n()
        options = ["--bind", "127.0.0.1", "--port", str(self._redis_port), "--save", ""]
        self._other_processes.append(
            subprocess.Popen([_REDIS, *options], stdout=subprocess.DEVNULL, start_new_session=True)
        )
        super().start_server()
        arguments = "worker", f"--concurrency={_WORKER_CONCURRENCY}"
        self._other_processes.append(start_process(self.directory, *arguments, env=self._env))

    def stop_server(self):
        super().stop_server()
        for process in reversed(self._other_processes):
            stop_process(process)

    def query_value(self, query):
        return self._database.execute(query)[0][0]
