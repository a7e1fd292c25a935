"""Credentials, and keeping secret values out of everything that is recorded or shown."""

from dejarun.secrets.credential_types import Credential, HttpCredential
from dejarun.secrets.store import BUILTIN_TOKEN_NAMES, MIN_SECRET_LENGTH, Secrets

__all__ = ["BUILTIN_TOKEN_NAMES", "MIN_SECRET_LENGTH", "Credential", "HttpCredential", "Secrets"]
