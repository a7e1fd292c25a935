"""A loopback HTTP server in a process of its own, which answers a POST with its body."""

import asyncio
import socket
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def start_receiver(delay_seconds=0):
    """Yield the URL of a receiver that waits `delay_seconds` before each response."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        descriptor = listener.fileno()
        command = [sys.executable, __file__, str(descriptor), str(delay_seconds)]
        with subprocess.Popen(command, pass_fds=[descriptor]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
            finally:
                process.kill()


async def serve_requests(descriptor, delay_seconds):
    from aiohttp import web

    async def echo_body(request):
        body = await request.read()
        if delay_seconds:
            await asyncio.sleep(delay_seconds)
        return web.Response(body=body, content_type="application/json")

    server = web.Server(echo_body, access_log=None)
    listener = socket.socket(fileno=descriptor)
    await asyncio.get_running_loop().create_server(server, sock=listener, backlog=1024)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve_requests(int(sys.argv[1]), float(sys.argv[2])))
