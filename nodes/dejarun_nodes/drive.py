"""The nodes that move files between binary data and Google Drive."""

from __future__ import annotations

from hashlib import sha256
from typing import Annotated, Literal
from urllib.parse import urlencode

from pydantic import Field

from dejarun import encode_json
from dejarun.nodes import (
    ActionNode,
    Attachment,
    Config,
    Effects,
    FieldOption,
    Item,
    Json,
    RawConfig,
    StepContext,
    get_binary_entry,
    load_binary,
    store_binary,
)
from dejarun_nodes.google_api import parse_resource, send_google_request

_NATIVE_PREFIX = "application/vnd.google-apps."
_OFFICE_PREFIX = "application/vnd.openxmlformats-officedocument."
_EXPORT_TYPES = {
    "document": f"{_OFFICE_PREFIX}wordprocessingml.document",
    "presentation": f"{_OFFICE_PREFIX}presentationml.presentation",
    "spreadsheet": f"{_OFFICE_PREFIX}spreadsheetml.sheet",
    "drawing": "image/jpeg",
}


class _DriveConfig(Config):
    credential: Annotated[str, FieldOption.CREDENTIAL]
    """The name of a `google` or `oauth2` credential."""
    binary: str = "data"
    """The name of the item's binary data."""
    name: Annotated[str | None, FieldOption.TEXT] = None
    """The file's name. Default: the one that it has."""


class DriveDownloadConfig(_DriveConfig):
    file: str = Field(pattern=r"^[\w-]+$")
    """The file's id."""
    export: dict[Literal["document", "presentation", "spreadsheet", "drawing"], str] = {}
    """The MIME type in which to export each kind of Google's own documents. Default: the Office
    format, or JPEG for a drawing."""


class DriveDownload(ActionNode[DriveDownloadConfig]):
    """Downloads a file from Google Drive for each item, and attaches it to the item."""

    config = DriveDownloadConfig
    example = "credential: google\nfile: ={{ $json.id }}"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.READS

    def preserves_fields(self, config: RawConfig) -> bool:
        return True

    async def execute(self, config: DriveDownloadConfig, item: Item, step: StepContext) -> Json:
        path = f"/drive/v3/files/{config.file}"
        query = "?fields=mimeType,name&supportsAllDrives=true"
        file = parse_resource(
            await send_google_request(step, config.credential, path + query), step
        )
        mime_type, suffix = str(file.get("mimeType", "")), "?alt=media&supportsAllDrives=true"
        if mime_type.startswith(_NATIVE_PREFIX):
            types = {**_EXPORT_TYPES, **{str(kind): t for kind, t in config.export.items()}}
            mime_type = types.get(mime_type.removeprefix(_NATIVE_PREFIX), types["drawing"])
            suffix = f"/export?{urlencode({'mimeType': mime_type})}"
        response = await send_google_request(step, config.credential, path + suffix)
        name = config.name or file.get("name")
        return store_binary(step, Attachment(response.body, mime_type or None, name))

    def parse_response(
        self, config: DriveDownloadConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        return [Item(item.json, {**(item.binary or {}), config.binary: response})]


class DriveUploadConfig(_DriveConfig):
    parent: str = Field(default="root", min_length=1)
    """The id of the folder or shared drive that gets the file."""


class DriveUpload(ActionNode[DriveUploadConfig]):
    """Uploads each item's binary data to Google Drive as a new file.

    The file's metadata replaces the item, with `id`, `name` and `webViewLink`.
    """

    config = DriveUploadConfig
    example = "credential: google\nparent: 1BxiMVs0XRA5nFMdKvBdBZjgm\nname: orders.csv"

    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    def get_destination(self, request: Json) -> Json:
        return {key: request.get(key) for key in ("credential", "parent", "name")}

    def build_request(self, config: DriveUploadConfig, item: Item, step: StepContext) -> Json:
        request = config.model_dump(exclude_unset=True)
        step.services.secrets.reject_markers(encode_json(request), "The file's metadata")
        return request | {"binary": get_binary_entry(item, config.binary)}

    async def execute(self, config: DriveUploadConfig, item: Item, step: StepContext) -> Json:
        file = await load_binary(step, item, config.binary)
        metadata = {"name": config.name or file.file_name or "Untitled", "parents": [config.parent]}
        mime_type = " ".join((file.mime_type or "application/octet-stream").split())
        boundary = sha256(file.data).hexdigest()  # content cannot contain its own digest
        parts = (("application/json; charset=UTF-8", encode_json(metadata)), (mime_type, file.data))
        body = b"".join(
            f"--{boundary}\r\nContent-Type: {part_type}\r\n\r\n".encode() + data + b"\r\n"
            for part_type, data in parts
        )
        response = await send_google_request(
            step,
            config.credential,
            "/upload/drive/v3/files?uploadType=multipart&supportsAllDrives=true&fields=*",
            body + f"--{boundary}--".encode(),
            f"multipart/related; boundary={boundary}",
        )
        return parse_resource(response, step)
