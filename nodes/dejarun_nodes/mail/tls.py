"""The TLS settings of a mail server's credential."""

from __future__ import annotations

import ssl
from functools import lru_cache
from pathlib import Path

from dejarun.nodes import ProjectServices
from dejarun.secrets.server_credentials import MailCredential
from dejarun_nodes.credentials import build_credential_error


def create_tls_context(services: ProjectServices, credential: MailCredential) -> ssl.SSLContext:
    """Return a context that verifies the server. Raise NodeError if a CA file is invalid."""
    file_name = credential.ca_file or services.secrets.get_variable("SSL_CERT_FILE")
    if not file_name:
        return _load_context(None, 0)
    path = services.settings.root / file_name
    try:
        return _load_context(path, path.stat().st_mtime_ns)
    except OSError as error:
        cause = "it is not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        message = f"The credential `{credential.name}` cannot load {path}: {cause}."
        raise build_credential_error(message) from None


@lru_cache(maxsize=4)
def _load_context(path: Path | None, _modified_ns: int) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=path)
