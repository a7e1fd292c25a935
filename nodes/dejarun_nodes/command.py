from __future__ import annotations

import asyncio
import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from dejarun.formats import Encoding, FormatError, ReadContext, ReadOptions
from dejarun.nodes import (
    DATA_IN_SHELL_SCRIPT,
    ActionNode,
    Attachment,
    Config,
    Effects,
    FieldOption,
    Item,
    Json,
    KeyPath,
    NodeError,
    RawConfig,
    StepContext,
    store_binary,
)
from dejarun_nodes.files.paths import resolve_allowed_path
from dejarun_nodes.interpreters import find_inline_programs
from dejarun_nodes.shell import find_scripts

_DEFAULT_TIMEOUT_SECONDS = 3600
_GRACE_SECONDS = 2
_MAX_STDERR_LENGTH = 500
_TIMEOUT_EXIT_CODE = 124
_OPTION = re.compile(r"--?[A-Za-z]")


class CommandConfig(Config):
    argv: list[str] = Field(min_length=1)
    """The program and its arguments. No shell reads them, so each stays one argument."""
    stdin: str | None = None
    """Text for its standard input."""
    cwd: str = "."
    """The working directory, relative to the workflow's."""
    env: dict[str, str] = {}
    """Variables to set. It also inherits dejarun's own, except those with a secret."""
    secrets: Annotated[list[str], FieldOption.STATIC, FieldOption.SECRET_VARIABLE] = []
    """The names of secret variables, from the environment or `.env`, that it does get. Their
    values are masked."""
    accept: list[int] = Field([0], min_length=1)
    """The exit codes that count as success."""
    format: Literal["text", "json", "jsonl", "csv", "binary"] = "text"
    """What it prints. `json`, `jsonl` and `csv` give one item for each value; `binary` attaches it
    to the item as `data`."""
    encoding: Encoding = "utf-8"
    """The encoding of what it reads and prints."""
    into: str | None = None
    """Keep the item, and put `{exit_code, stdout, stderr}` in this field."""
    concurrency: int = Field(1, ge=1, le=100)
    """How many items run at once."""


class Command(ActionNode[CommandConfig]):
    """Runs a program for each item, and gives `{exit_code, stdout, stderr}`.

    It counts as a write: set `side_effects: false` on one that only reads. A program that is
    killed, or is stopped at its `timeout` (by default an hour), leaves the write in doubt. So does
    exit code 124, or 128 plus a signal number, by which `timeout` and shells report the same.

    An argument that comes from an item and looks like an option is refused, unless `--` is before
    it. Item data inside a shell script is an error, also through a variable. Pass it as an
    argument: `argv: [sh, -c, 'echo "$1"', sh, '{{ $json.name }}']`. The same applies to the
    inline program of `python`, `node`, `perl`, `ruby`, `php` and `awk`.
    """

    config = CommandConfig
    example = 'argv: [gzip, --keep, --, "{{ $json.file }}"]'

    def effects(self, config: RawConfig) -> Effects:
        return Effects.WRITES

    def find_shell_scripts(self, config: RawConfig) -> Iterable[KeyPath]:
        argv = config.get("argv")
        if not isinstance(argv, list):
            return ()
        words = list(map(str, argv))
        return dict.fromkeys([*find_scripts(words), *find_inline_programs(words)])

    def get_concurrency(self, config: CommandConfig) -> int:
        return config.concurrency

    def build_request(self, config: CommandConfig, item: Item, step: StepContext) -> Json:
        _validate_command(config, step)
        keys = {"argv", "stdin", "cwd", "env", "secrets"}
        return config.model_dump(include=keys, exclude_unset=True)

    async def execute(self, config: CommandConfig, item: Item, step: StepContext) -> Json:
        _validate_command(config, step)
        code, out, err = await _run_process(config, step)
        stderr = _mask_output(err.decode(config.encoding, "replace"), config, step)
        if code not in config.accept:
            error = _build_exit_error(config.argv[0], code, stderr)
            error.in_doubt = _was_interrupted(code) and _is_write(step)
            raise error
        response = {"exit_code": code, "stdout": "", "stderr": stderr}
        if config.format == "binary":
            return response | {"binary": store_binary(step, Attachment(out))}
        # The program has run, so nothing may fail before its response is recorded.
        try:
            stdout = out.decode(config.encoding)
        except UnicodeError:
            step.warn(
                f"The output is not {config.encoding} text, so some characters were replaced. "
                "Set `encoding`, or `format: binary`."
            )
            stdout = out.decode(config.encoding, "replace")
        return response | {"stdout": _mask_output(stdout, config, step)}

    def parse_response(
        self, config: CommandConfig, item: Item, response: Json, step: StepContext
    ) -> list[Item]:
        result = {key: value for key, value in response.items() if key != "binary"}
        binary = item.binary if config.into else None
        if "binary" in response:
            binary = {**(binary or {}), "data": response["binary"]}
        elif config.format not in ("text", "binary"):
            context = ReadContext("the output", ReadOptions(), step.services.limits, step.warn)
            try:
                result["stdout"] = context.parse_values(response["stdout"].encode(), config.format)
            except FormatError as error:
                message = f"The program ran, but: {error.message}"
                raise NodeError(
                    message, kind="format", field=("format",), retryable=False
                ) from None
            if not config.into:
                if response["stderr"]:
                    step.log(response["stderr"].rstrip())
                return super().parse_response(config, item, result["stdout"], step)
        return [Item({**item.json, config.into: result} if config.into else result, binary)]


def _validate_command(config: CommandConfig, step: StepContext) -> None:
    texts = [*config.argv, *config.env, *config.env.values()]
    if any("\0" in text for text in texts) or any("=" in name for name in config.env):
        raise _build_command_error(
            "An argument or variable holds a character that it cannot have.", "argv"
        )
    all_input = "\n".join([*texts, config.stdin or ""])
    step.services.secrets.reject_markers(all_input.encode(), "The command")
    raw_argv = step.definition.config["argv"]
    script_index = len(config.argv)
    # `check` cannot see a shell that an expression names, so the resolved `argv` is checked too.
    shell_scripts = list(find_scripts(config.argv))
    for field in [*shell_scripts, *find_inline_programs(config.argv)]:
        # A shell reads no options after its script, but `perl -e` and `node -e` do.
        if field != ("stdin",) and field in shell_scripts:
            script_index = int(field[1])
        if field == ("stdin",) or isinstance(raw_argv, list):
            has_data = _reads_item_data(step, field)
        else:
            script = config.argv[int(field[1])]
            is_literal = any(f"{quote}{script}{quote}" in raw_argv for quote in "'\"`")
            has_data = _reads_item_data(step, ("argv",)) and not is_literal
        if has_data:
            raise _build_command_error(DATA_IN_SHELL_SCRIPT, *field)
    for index, template in enumerate(raw_argv[:script_index] if isinstance(raw_argv, list) else ()):
        if not (
            index and _OPTION.match(config.argv[index]) and _reads_item_data(step, ("argv", index))
        ):
            continue
        if not ("--" in config.argv[:index] or template.startswith("-")):
            raise _build_command_error(
                f"Argument {index} comes from the data and starts with `-`, so the program could "
                "take it for an option. Put `--` before it, or join it to its option, as in "
                "`--name={{ ... }}`.",
                "argv",
                index,
            )


def _reads_item_data(step: StepContext, field: KeyPath) -> bool:
    key = "reads_data", field
    if key not in step.cache:
        step.cache[key] = step.definition.reads_item_data(field)
    return bool(step.cache[key])


def _mask_output(text: str, config: CommandConfig, step: StepContext) -> str:
    secrets = step.services.secrets
    text = secrets.mask_text(text)
    masked = secrets.mask_short_values(text, config.secrets)
    if masked != text:
        step.warn("A short value from `secrets` was masked in the output, also if it was data.")
    return masked


def _was_interrupted(exit_code: int) -> bool:
    """Return whether `exit_code` shows that a signal or the `timeout` command ended a program."""
    return exit_code < 0 or exit_code == _TIMEOUT_EXIT_CODE or 128 < exit_code < 128 + signal.NSIG


async def _run_process(config: CommandConfig, step: StepContext) -> tuple[int, bytes, bytes]:
    directory = resolve_allowed_path(config.cwd, step, "cwd")
    environment = step.services.secrets.build_child_environment(config.secrets) | config.env
    try:
        stdin = (config.stdin or "").encode(config.encoding)
        process = await asyncio.create_subprocess_exec(
            *config.argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=directory,
            env=environment,
            # Ctrl-C must let a write finish, and a time-out must reach the program's children.
            start_new_session=True,
        )
    except UnicodeError:
        raise _build_command_error(
            f"`stdin` cannot be written as {config.encoding}.", "stdin"
        ) from None
    except OSError as error:
        if not directory.is_dir():
            raise _build_command_error(f"There is no directory `{config.cwd}`.", "cwd") from None
        hint = " Give each argument an entry of its own." if " " in config.argv[0] else ""
        message = f"`{config.argv[0]}` cannot be started: {error.strerror}.{hint}"
        raise _build_command_error(message, "argv") from None
    assert process.stdin and process.stdout and process.stderr
    # uvloop raises on a write to the pipe of a program that has already exited.
    if not process.stdin.is_closing():
        process.stdin.write(stdin)
    process.stdin.close()
    max_bytes = step.services.limits.reply_bytes
    readers = [
        asyncio.create_task(_read_pipe(pipe, max_bytes))
        for pipe in (process.stdout, process.stderr)
    ]
    try:
        async with asyncio.timeout(None if step.definition.timeout else _DEFAULT_TIMEOUT_SECONDS):
            out, err = await asyncio.gather(*readers)
            return await process.wait(), out, err
    except BaseException as error:
        for reader in readers:
            reader.cancel()
        await _terminate_process(process)
        if isinstance(error, TimeoutError):
            message = (
                f"The program was stopped after {_DEFAULT_TIMEOUT_SECONDS} s. "
                "Set a longer `timeout`."
            )
            raise NodeError(message, kind="timeout", in_doubt=_is_write(step)) from None
        if isinstance(error, NodeError):
            error.in_doubt = _is_write(step)
        raise


async def _read_pipe(pipe: asyncio.StreamReader, max_bytes: int) -> bytes:
    data = bytearray()
    while chunk := await pipe.read(2**16):
        data += chunk
        if len(data) > max_bytes:
            message = f"The program printed more than {max_bytes:,} bytes (`limits.reply_bytes`)."
            raise NodeError(message, kind="limit", summary="too much output", retryable=False)
    return bytes(data)


async def _terminate_process(process: asyncio.subprocess.Process) -> None:
    try:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                while process.returncode is None:  # `wait` would wait for its pipes too
                    await asyncio.sleep(0.01)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process._transport.close()  # type: ignore[attr-defined]


def _is_write(step: StepContext) -> bool:
    return step.effects is Effects.WRITES


def _build_exit_error(program: str, code: int, stderr: str) -> NodeError:
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    excerpt = stderr.strip()[-_MAX_STDERR_LENGTH:]
    return NodeError(
        f"`{program}` {ending}{f': {excerpt}' if excerpt else '.'}",
        kind="exit-code",
        summary=f"the program {ending}",
        field=("argv",),
        details={"exit_code": code, "stderr": stderr[-20 * _MAX_STDERR_LENGTH :]},
    )


def _build_command_error(message: str, *field: str | int) -> NodeError:
    summary = "the program was not started"
    return NodeError(message, kind="command", summary=summary, field=field, retryable=False)
