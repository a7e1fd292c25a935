"""Looking up a credential that must have a particular type."""

from __future__ import annotations

from typing import TypeVar

from dejarun.nodes import NodeError, ProjectServices
from dejarun.secrets import Credential

C = TypeVar("C", bound=Credential)


def get_typed_credential(
    services: ProjectServices, name: str, credential_class: type[C], type_name: str
) -> C:
    credential = services.secrets.get_credential(name)
    if not isinstance(credential, credential_class):
        raise build_credential_error(
            f'The credential `{name}` has `type = "{credential.type}"`, and this node needs '
            f'`type = "{type_name}"`.'
        )
    return credential


def build_credential_error(message: str) -> NodeError:
    summary = "a credential is not valid"
    return NodeError(
        message, kind="credential", summary=summary, field=("credential",), retryable=False
    )
