from __future__ import annotations

import hmac
from base64 import b64encode
from typing import Annotated, Literal

from dejarun.nodes import (
    ActionNode,
    Config,
    Effects,
    FieldOption,
    Item,
    Json,
    RawConfig,
    StepContext,
)
from dejarun.secrets.credential_types import ValueCredential
from dejarun_nodes.credentials import get_typed_credential

Algorithm = Literal["md5", "sha1", "sha256", "sha384", "sha512", "sha3-256", "sha3-384", "sha3-512"]


class HmacConfig(Config):
    text: str
    """The message, which is encoded as UTF-8."""
    credential: Annotated[str, FieldOption.CREDENTIAL]
    """A `value` credential that holds the key. Its `hosts` can be empty."""
    algorithm: Algorithm = "sha256"
    """The hash function."""
    encoding: Literal["hex", "base64"] = "hex"
    """The encoding of the result."""
    into: str = "data"
    """The field for the result."""


class Hmac(ActionNode[HmacConfig]):
    """Adds the HMAC of a text to each item. Its key is a credential, which scripts cannot read."""

    config = HmacConfig
    example = "text: ={{ $json.payload }}\ncredential: signing_key\ninto: signature"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: HmacConfig, item: Item, step: StepContext) -> Json:
        credential = get_typed_credential(
            step.services, config.credential, ValueCredential, "value"
        )
        secrets, message = step.services.secrets, config.text.encode()
        secrets.reject_markers(message, "`text`")
        key = secrets.read_credential_value(credential).encode()
        digest = hmac.digest(key, message, config.algorithm.replace("-", "_"))
        return digest.hex() if config.encoding == "hex" else b64encode(digest).decode()

    def parse_response(
        self, config: HmacConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        return [Item({**item.json, config.into: response}, item.binary)]
