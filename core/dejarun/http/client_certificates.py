"""TLS contexts that present the client certificate of a `certificate` credential."""

from __future__ import annotations

import ssl
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from yarl import URL

from dejarun.common.errors import NodeError
from dejarun.secrets.credential_types import CertificateCredential
from dejarun.secrets.environment import get_file_version

if TYPE_CHECKING:
    from dejarun.nodes.context import ProjectServices


def load_client_context(
    services: ProjectServices, credential: CertificateCredential, url: URL
) -> ssl.SSLContext:
    """Return the TLS context that presents the client certificate of `credential` to `url`.

    Raises NodeError if the certificate cannot be used.
    """
    if url.scheme != "https":
        raise _build_error(credential, "a client certificate needs an `https` URL")
    secrets, root = services.secrets, services.settings.root
    key_file, certificate_file, ca_file = (
        root / Path(name).expanduser() if name else None
        for name in (
            credential.file,
            credential.certificate_file,
            credential.ca_file or secrets.get_variable("SSL_CERT_FILE"),
        )
    )
    key_text = secrets.read_credential_value(credential)
    if "ENCRYPTED" in key_text:
        raise _build_error(credential, "its key is encrypted. Decrypt it with `openssl pkey`")
    versions = []
    for file in filter(None, (certificate_file, ca_file)):
        if not file.is_file():
            raise _build_error(credential, f"there is no file {file}")
        versions.append(get_file_version(file))
    try:
        return _create_context(key_text, key_file, certificate_file, ca_file, tuple(versions))
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            cause = "its private key does not match its certificate"
        elif error.reason == "NO_CERTIFICATE_OR_CRL_FOUND":
            cause = f"{ca_file} is not a PEM certificate"
        else:
            cause = "it needs a PEM private key, and a certificate with it or in `certificate_file`"
        raise _build_error(credential, cause) from None
    except OSError as error:
        raise _build_error(credential, f"a file cannot be read: {error.strerror}") from None


@lru_cache(maxsize=16)
def _create_context(
    key_text: str,
    key_file: Path | None,
    certificate_file: Path | None,
    ca_file: Path | None,
    _file_versions: object,
) -> ssl.SSLContext:
    """Create the TLS context that presents a client certificate.

    The pool keys connections by context, so credentials never share a connection.
    """
    context = ssl.create_default_context(cafile=ca_file)
    if key_file:
        context.load_cert_chain(certificate_file or key_file, key_file)
        return context
    # The `ssl` module loads keys only from files. This one is owner-only, and deleted at once.
    with tempfile.NamedTemporaryFile("w") as file:
        print(key_text, file=file, flush=True)
        context.load_cert_chain(certificate_file or file.name, file.name)
    return context


def _build_error(credential: CertificateCredential, cause: str) -> NodeError:
    return NodeError(
        f"The credential `{credential.name}` cannot be used: {cause}.",
        kind="credential",
        summary="the client certificate is not valid",
        field=("credential",),
        retryable=False,
    )
