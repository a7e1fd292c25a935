"""Crypto: hashes, HMACs and UUIDs."""

from __future__ import annotations

from dejarun_n8n.mappings.base import (
    ConvertedNode,
    CredentialReference,
    MappingTable,
    NodeContext,
    NodeMapping,
    is_expression,
)
from dejarun_n8n.mappings.core.operands import format_operand

_HASH_ALGORITHMS = ("MD5", "SHA256", "SHA384", "SHA512", "SHA3-256", "SHA3-384", "SHA3-512")


def convert_crypto(context: NodeContext) -> ConvertedNode:
    parameters = context.parameters
    name = str(parameters.get_literal("dataPropertyName", "data"))
    action = parameters.require("action", "hash", "hash", "hmac", "generate")
    if action == "generate":
        parameters.require("encodingType", "uuid")
        return ConvertedNode("set", {"fields": {name: "={{ crypto.randomUUID() }}"}})
    parameters.require("binaryData", False)
    default_algorithm = "MD5" if context.version < 2 else "SHA256"
    algorithm = parameters.require("type", default_algorithm, *_HASH_ALGORITHMS).lower()
    encoding = parameters.require("encoding", "hex", "hex", "base64")
    value, secret = parameters.get("value", ""), parameters.get("secret", "")
    if action == "hash":
        constructor = f"createHash('{algorithm}')"
    elif context.version < 2 and is_expression(secret) and "[secret:" not in secret:
        constructor = f"createHmac('{algorithm}', {format_operand(secret)})"
        context.add_warning(
            "Its key is an expression. If that gives a secret, use the type `hmac` instead."
        )
    else:
        label = context.node.credentials.get("crypto", f"{context.node.name} key")
        credential = CredentialReference(label, {"type": "value", "hosts": []})
        config = {"text": value, "credential": credential, "algorithm": algorithm}
        return ConvertedNode("hmac", config | {"encoding": encoding, "into": name})
    code = f"crypto.{constructor}.update({format_operand(value)}).digest('{encoding}')"
    return ConvertedNode("set", {"fields": {name: f"={{{{ {code} }}}}"}})


MAPPINGS: MappingTable = {"crypto": NodeMapping(convert_crypto, max_version=2)}
