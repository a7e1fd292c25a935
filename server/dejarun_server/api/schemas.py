"""The API's request types, used for validation. Their names are the OpenAPI schema names."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from dejarun import RunStatus

_Variables = Annotated[dict[str, Any], Meta(description="Values for the workflow's variables.")]
_Config = Annotated[
    dict[str, Any] | str | None,
    Meta(description="Replaces the node's config: an object, or YAML. Default: the file's."),
]
_Step = Annotated[str | None, Meta(description="A step's address, such as `each/3/publish`.")]
_Items = Annotated[dict[str, Any] | list[dict[str, Any]] | None, Meta(description="Input items.")]


class Nothing(Struct, forbid_unknown_fields=True):
    pass


class RunFilter(Nothing):
    workflow: Annotated[str | None, Meta(description="A workflow's name.")] = None
    status: RunStatus | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    before: Annotated[
        str | None,
        Meta(description="The previous page's `next`, or an ISO 8601 date or timestamp."),
    ] = None
    since: Annotated[str | None, Meta(description="A timestamp, or an age such as `2h`.")] = None
    contains: Annotated[str | None, Meta(description="Text in the recorded data.")] = None
    like: Annotated[str | None, Meta(description="A run with the same failure.")] = None


class WhichAttempt(Nothing):
    attempt: Annotated[int | None, Meta(description="Default: the latest.")] = None


class StepPage(WhichAttempt):
    limit: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None,
        Meta(description="The number of steps in a page. Default: all steps."),
    ] = None
    cursor: Annotated[int, Meta(ge=0, description="The `next` of the previous page.")] = 0


class EventFilter(Nothing):
    after: Annotated[
        Annotated[int, Meta(ge=0, le=2**62)] | None,
        Meta(description="An event's `cursor`, or 0 for all that is recorded. Default: from now."),
    ] = None
    run: Annotated[str | None, Meta(description="Only this run's events.")] = None
    steps: Annotated[bool, Meta(description="False gives only the events of whole runs.")] = True


class Steering(Nothing):
    wait: Annotated[bool, Meta(description="Answer when the run has ended or paused.")] = False


class Start(Steering, kw_only=True):
    workflow: Annotated[str, Meta(description="The workflow's name.")]
    input: _Items = None
    variables: _Variables = {}
    trigger: Annotated[str | None, Meta(description="Default: the first `manual`.")] = None
    until: Annotated[str | None, Meta(description="Run only this node and what it needs.")] = None
    paused: Annotated[bool, Meta(description="Stop before the first step.")] = False


class Resume(Steering, rename={"start": "from"}):
    start: _Step = None
    keep: Annotated[bool, Meta(description="Keep the output of steps changed since.")] = False
    variables: _Variables = {}
    in_doubt: Literal["retry", "skip"] | None = None
    yes: Annotated[bool, Meta(description="Allow the repeats that a 409 would list.")] = False
    answers: Annotated[dict[str, str], Meta(description="Choice ids by question id.")] = {}
    token: Annotated[str | None, Meta(description="From the 409; `answers` needs it.")] = None


class ResumeAll(Steering):
    dry_run: Annotated[bool, Meta(description="Replay the runs, and change nothing.")] = False
    rate: Annotated[str | float | None, Meta(description="A maximum, such as `10/s`.")] = None
    concurrency: Annotated[int, Meta(description="How many runs execute at once.")] = 1
    keep: Annotated[bool, Meta(description="Keep the output of steps changed since.")] = False
    variables: _Variables = {}


class Decide(Steering):
    step: Annotated[str | None, Meta(description="Decide only if this step still waits.")] = None
    comment: str | None = None


class Rerun(Nothing):
    config: _Config = None
    step: _Step = None
    variables: _Variables = {}
    input: _Items = None
    confirm: Annotated[str | None, Meta(description="The `token` of a confirmation.")] = None
    resend: Annotated[bool, Meta(description="Also cover the items already sent.")] = False


class Replay(Nothing):
    draft: Annotated[
        str | None, Meta(description="The workflow's text. Default: the deployed file.")
    ] = None
    runs: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None,
        Meta(description="Cover this many runs, counted back from this one."),
    ] = None
    live: Annotated[list[str], Meta(description="The nodes that may make real reads.")] = []


class RerunAll(Nothing):
    config: _Config = None
    variables: _Variables = {}
    runs: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        Meta(description="Cover this many runs, counted back from this one."),
    ] = None
    results: Annotated[bool, Meta(description="Include a result for each step.")] = False
