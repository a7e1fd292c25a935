"""Selects the binary data of an item that is attached to a model's prompt."""

from __future__ import annotations

from dejarun.nodes import Item, Json, NodeError, get_binary_entry

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def select_images(item: Item, names: list[str] | str) -> list[Json]:
    """Return the entries `names` of `item.binary`, or every supported image for `*`."""
    is_wildcard = names == "*"
    if isinstance(names, str):
        names = list(item.binary or ()) if is_wildcard else [names]
    images = []
    for name in names:
        entry = get_binary_entry(item, name)
        mime_type = entry["mimeType"].partition(";")[0].strip().lower()
        if mime_type in _IMAGE_TYPES:
            images.append({**entry, "mimeType": mime_type})
        elif not is_wildcard:
            raise NodeError(
                f"`$binary.{name}` has the type `{mime_type}`. `images` takes PNG, JPEG, GIF or "
                "WebP.",
                kind="bad-config",
                summary="the binary data is not a supported image",
                field=("images",),
                retryable=False,
            )
    return images
