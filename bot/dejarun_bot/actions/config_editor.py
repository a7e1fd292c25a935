"""The modal in which a node's config is edited for a re-run. The file is never written."""

import re
import secrets

from dejarun import DejarunError, NotFound
from dejarun.editing import config_patches
from dejarun_bot.actions.rerun import RerunRequest, execute_rerun
from dejarun_bot.controls import Action, ActionPayload
from dejarun_bot.request import Request
from dejarun_bot.settings import Role
from dejarun_bot.slack.blocks import MAX_INPUT, Code, Message, parse_code_spans, truncate_text
from dejarun_bot.views.rows import shorten_run_id

FIELD = "config"
_TITLE = "Edit and re-run"
_EDIT_TTL_SECONDS = 7 * 86_400
_MAX_ERROR_LENGTH = 1000


async def load_stored_edit(request: Request, edit_id: str) -> str:
    if (config := await request.key_values.get_value(f"edit {edit_id}", str)) is None:
        raise NotFound("The edited config is too old and has expired. Edit the config again.")
    return config


async def open_editor(request: Request, payload: ActionPayload) -> None:
    request.require_role(Role.EDITOR)
    api, interaction = request.bot.api, request.interaction
    # A `trigger_id` expires after three seconds, and loading a large run can take longer.
    loading_view = Message.from_spans("Reading the file…").to_modal(_TITLE)
    response = await api.call_method(
        "views.open", trigger_id=interaction.trigger, view=loading_view
    )
    request.responder.has_responded = True
    try:
        view = (await _build_form(request, payload)).to_modal(
            _TITLE,
            callback=Action.TRY_EDIT,
            submit="Re-run",
            state=interaction.encode_modal_state(str(ActionPayload(payload.run, payload.step))),
        )
    except DejarunError as error:
        view = Message.from_spans(*parse_code_spans(error.message)).to_modal(_TITLE)
    await api.call_method("views.update", view_id=response["view"]["id"], view=view)


async def _build_form(request: Request, payload: ActionPayload) -> Message:
    record = await request.project.record(payload.run)
    if payload.memo:
        config = await load_stored_edit(request, payload.memo)
    else:
        config = await config_patches.get_current_config(request.project, record, payload.step)
    if truncate_text(config, MAX_INPUT) != config:
        raise DejarunError(
            f"The config of `{payload.step}` is longer than the {MAX_INPUT:,} characters that a "
            "field in Slack holds. "
            f"Use an editor instead: `dejarun pull {shorten_run_id(payload.run)}`."
        )
    form = Message(_TITLE).add_line(
        Code(payload.step), " on its input in run ", Code(shorten_run_id(payload.run))
    )
    hint = "The file is not changed. A node that writes asks you before it sends anything."
    return form.add_text_field(FIELD, "Config, in YAML", config, hint)


def _get_submitted_config(request: Request) -> str:
    text = request.interaction.input_values[FIELD]
    # Phones and pasted text indent with no-break spaces, which YAML parses as part of a key.
    text = re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), text)
    return request.project.secrets.mask_text(text)


async def validate_submission(request: Request, payload: ActionPayload) -> dict[str, str]:
    try:
        request.require_role(Role.EDITOR)
        record = await request.project.record(payload.run)
        errors = await config_patches.check_config_text(
            request.project, record, payload.step, _get_submitted_config(request)
        )
    except DejarunError as error:
        errors = [error.message]
    return {FIELD: truncate_text("\n".join(errors), _MAX_ERROR_LENGTH)} if errors else {}


async def rerun_edited_config(request: Request, payload: ActionPayload) -> None:
    request.require_role(Role.EDITOR)
    config, edit_id = _get_submitted_config(request), secrets.token_hex(8)
    await request.key_values.put_value(f"edit {edit_id}", config, _EDIT_TTL_SECONDS)
    await execute_rerun(request, RerunRequest(payload.run, payload.step, config, edit_id))
