"""Real SMTP (aiosmtpd) and IMAP (pymap) servers on loopback, with TLS."""

import asyncio
import ssl
import threading
from argparse import Namespace
from email import message_from_bytes, policy
from functools import cache

import trustme

USERNAME = "shop"
PASSWORD = "Ml5r+vt83/wqpd"


@cache
def _get_authority():
    return trustme.CA()


def _create_server_context():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _get_authority().issue_cert("127.0.0.1").configure_cert(context)
    return context


class _MailServer:
    """Runs `start_listener` on its own event loop, in a thread."""

    def __init__(self, security="none", has_login=True):
        self.security, self.has_login = security, has_login

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        try:
            self._listener = self._run_coroutine(self.start_listener(_create_server_context()))
        except BaseException:
            self._loop.call_soon_threadsafe(self._loop.stop)
            raise
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        async def close_connections():
            self._listener.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._run_coroutine(close_connections())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def declare_credential(self, directory, name, **keys):
        """Append a credential for this server to the project in `directory`."""
        _get_authority().cert_pem.write_to_path(directory / "mail-ca.pem")
        (directory / f"{name}.password").write_text(PASSWORD)
        login = {"username": USERNAME, "file": f"{name}.password"} if self.has_login else {}
        server = {"host": "127.0.0.1", "port": self.port, "security": self.security}
        table = {"type": self.protocol, **server, "ca_file": "mail-ca.pem", **login, **keys}
        lines = "".join(f"{key} = {value!r}\n" for key, value in table.items() if value)
        with (directory / "dejarun.toml").open("a") as settings:
            settings.write(f"\n[credentials.{name}]\n{lines}")


class SmtpServer(_MailServer):
    """`replies` maps a recipient to its RCPT reply. `on_message(server)` may give DATA's reply."""

    protocol = "smtp"

    async def start_listener(self, context):
        from aiosmtpd.smtp import SMTP, AuthResult

        self.envelopes, self.replies, self.on_message = [], {}, lambda server: None

        def check_login(server, session, envelope, mechanism, data):
            is_valid = (data.login, data.password) == (USERNAME.encode(), PASSWORD.encode())
            return AuthResult(success=is_valid, handled=False)

        is_starttls = self.security == "starttls"

        def create_protocol():
            return SMTP(
                self,
                hostname="localhost",
                tls_context=context if is_starttls else None,
                require_starttls=is_starttls,
                authenticator=check_login,
                auth_require_tls=is_starttls,
            )

        implicit_context = context if self.security == "tls" else None
        return await self._loop.create_server(create_protocol, "127.0.0.1", 0, ssl=implicit_context)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.has_login and not session.authenticated:
            return "530 Authentication required"
        envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return self.on_message(server) or "250 Queued"

    @property
    def messages(self):
        return [message_from_bytes(each.content, policy=policy.default) for each in self.envelopes]


class ImapServer(_MailServer):
    protocol = "imap"

    async def start_listener(self, context):
        from proxyprotocol.reader import ProxyProtocolReader
        from pymap.backend.dict import Config, DictBackend, Login
        from pymap.imap import IMAPServer
        from pysasl.hashing import Cleartext

        config = Config(
            Namespace(debug=False, proxy_protocol=None),
            host=None,
            port=0,
            demo_data=False,
            demo_user=USERNAME,
            demo_password=PASSWORD,
            ssl_context=context,
            tls_enabled=self.security == "starttls",
            hash_context=Cleartext(),
            invalid_user_sleep=0,
        )
        await DictBackend._add_demo_user(config, login := Login(config))
        reader = ProxyProtocolReader(config.proxy_protocol)
        callback = reader.get_callback(IMAPServer(login, config))
        implicit_context = context if self.security == "tls" else None
        return await asyncio.start_server(callback, "127.0.0.1", 0, ssl=implicit_context)

    def connect(self):
        """Return a logged-in IMAPClient."""
        from imapclient import IMAPClient

        context = ssl.create_default_context(cadata=_get_authority().cert_pem.bytes().decode())
        client = IMAPClient("127.0.0.1", self.port, ssl=self.security == "tls", ssl_context=context)
        if self.security == "starttls":
            client.starttls(context)
        client.login(USERNAME, PASSWORD)
        return client
