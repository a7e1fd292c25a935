"""Plans a resume without changing anything: where it starts, and which questions it raises."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from dejarun.common import addresses
from dejarun.common.decisions import CONFIRM, Choice, Question
from dejarun.common.text_formatting import format_count, join_truncated
from dejarun.engine.revisions import Revisions
from dejarun.records.effects import Effect, EffectState
from dejarun.records.entries import ITERATION, Step, StepStatus
from dejarun.records.page_index import split_address
from dejarun.runs.questions import QuestionCollector
from dejarun.runs.recorded import RecordedRun
from dejarun.runs.relocation import compare_attempts, find_relocated_steps
from dejarun.workflow import change_detection
from dejarun.workflow.loader import resolve_callee_file
from dejarun.workflow.model import Node, Workflow
from dejarun.workflow.references import collect_dependencies


@dataclass
class ResumePlan:
    discard: set[str] = field(default_factory=set)
    reopen: list[Step] = field(default_factory=list)
    """Finished blocks that contain the starting step."""
    release: list[int] = field(default_factory=list)
    """Effects that may be sent again."""
    skip: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    """The answers to questions that steps raised in the previous attempt."""
    discards_state_updates: bool = False

    def reuses_step(self, step: Step | None) -> bool:
        """Whether `step` is completed, and this plan neither discards nor reopens it."""
        return (
            step is not None
            and step.status is StepStatus.COMPLETED
            and step.address not in self.discard
            and step not in self.reopen
        )

    def apply_to_entries(self, entries: Sequence[Effect]) -> list[Effect]:
        """Return the ledger's `entries` as they will be once this plan is committed."""
        released, skipped = set(self.release), set(self.skip)
        return [
            replace(entry, state=EffectState.SKIPPED) if entry.id in skipped else entry
            for entry in entries
            if entry.id not in released
        ]


class WorkflowSet:
    """The current versions of a workflow and its callees."""

    def __init__(self, workflows: Mapping[Path, Workflow]) -> None:
        self.workflows = workflows
        self.main = next(iter(workflows.values()))

    def resolve_address(self, address: str) -> list[tuple[Workflow, Node]] | None:
        """Return the workflow and node of each part of `address`, or None if one does not exist."""
        workflow, within = self.main, tuple[str, ...]()
        path = []
        for part in address.split("/"):
            if part.isdecimal():
                continue
            node = workflow.by_id.get(part)
            if node is None or node.within != within:
                return None
            path.append((workflow, node))
            within = (*within, part)
            if node.callee:
                workflow, within = self.workflows[resolve_callee_file(workflow, node.callee)], ()
        return path

    def find_node(self, address: str) -> Node | None:
        path = self.resolve_address(address)
        return path[-1][1] if path else None

    def get_sort_key(self, address: str) -> list[float]:
        """Return a key that sorts `address` in execution order, with removed nodes last."""
        prefixes = [*addresses.list_ancestors(address), address]
        return [
            int(part)
            if (part := prefix.rpartition("/")[2]).isdecimal()
            else (node.order if (node := self.find_node(prefix)) else float("inf"))
            for prefix in prefixes
        ]


class ResumePlanner:
    def __init__(
        self,
        record: RecordedRun,
        drafts: WorkflowSet,
        effects: Sequence[Effect],
        questions: QuestionCollector,
    ) -> None:
        self._record = record
        self._drafts = drafts
        self._effects = list(effects)
        self._questions = questions
        self._plan = ResumePlan()

    async def build_plan(self) -> ResumePlan:
        """Return the plan, or raise NeedsDecision with every unanswered question."""
        options = self._questions.options
        self._resolve_in_doubt_writes()
        diffs = await compare_attempts(self._record, self._drafts.workflows)
        self._check_removed_writers(Revisions(diffs, self._record.legs, has_variables=False))
        replaced, extended = find_relocated_steps(self._record, diffs)
        self._plan.discard |= replaced
        if options.start is not None:
            self._plan_from_step(self._record.step(options.start))
        else:
            await self._plan_from_edited_step(options.keep)
            self._resolve_state_conflict()
        planned = self._plan.discard | {step.address for step in self._plan.reopen}
        self._plan.reopen += [step for step in extended if step.address not in planned]
        stopped = [
            step for step in self._list_unfinished_steps() if step.address not in self._plan.discard
        ]
        self._plan.answers = self._questions.ask_recorded_questions(stopped)
        self._questions.raise_if_unanswered()
        return self._plan

    def _resolve_in_doubt_writes(self) -> None:
        choice: str | None = self._questions.options.in_doubt
        in_doubt_effects = [
            e for e in self._effects if e.in_doubt and (choice or not self._is_retried_in_doubt(e))
        ]
        if not in_doubt_effects:
            return
        listed = join_truncated([f"`{e.step}` item {e.item}" for e in in_doubt_effects])
        choice = self._questions.ask_question(
            Question(
                "in-doubt",
                "in-doubt",
                f"These writes may or may not have happened: {listed}. Look at the receiver, "
                "then say whether to send them again or to skip them.",
                [effect.step for effect in in_doubt_effects],
                [
                    Choice("skip", "Skip", {"in_doubt": "skip"}, "Skip it: it did happen"),
                    Choice("retry", "Retry", {"in_doubt": "retry"}, "Send it again"),
                ],
            )
        )
        ids = {effect.id for effect in in_doubt_effects}
        if choice == "retry":
            self._plan.release += ids
            self._effects = [effect for effect in self._effects if effect.id not in ids]
        elif choice == "skip":
            self._plan.skip += ids
            self._plan.notes.append(
                f"{format_count(len(in_doubt_effects), 'write')} in doubt: skipped, as asked."
            )

    def _resolve_state_conflict(self) -> None:
        """If the run failed on a `$state` conflict, plan to restart at the first stale read.

        If that would repeat a write, ask the user first.
        """
        error, plan = self._record.info.error, self._plan
        if not (error and error.kind == "state-conflict" and error.details):
            return
        reader = self._record.step(error.details["first_reader"])
        if reader.address in plan.discard:
            return
        discard, reopen = set(plan.discard), list(plan.reopen)
        if not (repeated := self._discard_from_step(reader, later_iterations=True)):
            plan.notes.append(f"Started from `{reader.address}`, with the current `$state`.")
            return
        plan.discard, plan.reopen = discard, reopen
        choice = self._questions.ask_question(_build_state_question(reader, repeated))
        if choice == "restart":
            self._plan_from_step(reader)
        elif choice == "keep":
            plan.discards_state_updates = True
            plan.notes.append("Kept the stored state and discarded this run's updates, as asked.")

    def _is_retried_in_doubt(self, effect: Effect) -> bool:
        node = self._drafts.find_node(effect.step)
        return bool(node and node.retry and node.retry.in_doubt)

    def _check_removed_writers(self, revisions: Revisions) -> None:
        """Ask for confirmation if the draft removed a writing node and added none of its type.

        Its writes could not be matched, so a replacement node would send them again.
        """
        effect_by_path = {
            addresses.strip_iterations(effect.step): effect for effect in self._effects
        }
        removed_steps = [
            effect.step
            for path, effect in effect_by_path.items()
            if (diff := revisions.get_diff(effect)).is_removed(path)
            and not diff.has_successor(path)
        ]
        if removed_steps:
            message = (
                f"{join_truncated([f'`{step}`' for step in removed_steps])} wrote in this run, "
                "and is not in "
                "the file now. If a node of another type replaces it, its writes would be sent "
                "again."
            )
            self._questions.ask_question(
                Question("node-gone", "node-gone", message, removed_steps, [CONFIRM])
            )

    def _plan_from_step(self, start: Step) -> None:
        if repeated := self._discard_from_step(start, later_iterations=True):
            steps = list(dict.fromkeys(effect.step for effect in repeated))
            message = (
                f"Starting from `{start.address}` would repeat "
                f"{format_count(len(repeated), 'write')}: "
                f"{join_truncated([f'`{step}`' for step in steps])}."
            )
            question_id = f"repeats-effects:{start.address}"
            self._questions.ask_question(
                Question(question_id, "repeats-effects", message, steps, [CONFIRM])
            )
        self._plan.release += [effect.id for effect in repeated]
        self._plan.notes.append(f"Started from `{start.address}`, as asked.")

    async def _plan_from_edited_step(self, keep: bool) -> None:
        changed = await self._list_edited_steps()
        upstream_steps = (
            [] if keep else [step for step in changed if self._is_upstream_of_stop(step)]
        )
        for step in upstream_steps:
            if step.address in self._plan.discard:
                continue
            discard, reopen = set(self._plan.discard), list(self._plan.reopen)
            if since := self._discard_from_step(step, later_iterations=False):
                self._plan.discard, self._plan.reopen = discard, reopen
                if self._questions.ask_question(_build_upstream_question(step, since)) == "restart":
                    self._plan_from_step(step)
                    continue
                break
            self._plan.notes.append(
                f"Started from `{step.address}`: it has changed, and feeds the step that stopped."
            )
        if kept := [step.address for step in changed if step.address not in self._plan.discard]:
            listed = join_truncated([f"`{address}`" for address in kept])
            self._plan.notes.append(f"Kept the recorded output of {listed}, despite the changes.")

    def _list_unfinished_steps(self) -> list[Step]:
        """List the unfinished steps, except failures that a finished enclosing block handled."""
        record = self._record
        return [
            step
            for step in record.step_table.list_unfinished_steps()
            if not any(
                (s := record.find_step_at(a)) and s.finished
                for a in addresses.list_ancestors(step.address)
            )
        ]

    async def _list_edited_steps(self) -> list[Step]:
        """List the finished steps whose nodes were edited, within the unfinished blocks."""
        record = self._record
        recorded_workflows = {
            number: await record.load_snapshot(text) for number, text in record.snapshots.items()
        }
        edited: dict[tuple[int, str], bool] = {}

        def is_edited(source: int, address: str) -> bool:
            key = source, addresses.strip_iterations(address)
            if key not in edited:
                recorded, path = recorded_workflows[source], self._drafts.resolve_address(address)
                old = recorded.by_id.get(address.rpartition("/")[2])
                edited[key] = False
                if old and path:
                    draft, new = path[-1]
                    edited[key] = change_detection.is_edited(new, draft, recorded, with_body=True)
            return edited[key]

        table = record.step_table
        open_blocks = {step.address for step in table.list_unfinished_steps()}
        open_iterations: defaultdict[str, set[int]] = defaultdict(set)
        for prefix, number, suffix in map(split_address, open_blocks):
            if not suffix:
                open_iterations[prefix].add(number)
        changed: dict[str, Step] = {}
        for span in table.iter_matching_spans(is_edited):
            loop_path = addresses.list_ancestors(span.stored.prefix)
            is_in_open_loop = bool(loop_path) and open_blocks.issuperset(loop_path)
            numbers: Sequence[int] = range(span.first, span.last + 1)
            if is_in_open_loop:  # a finished iteration is reused whatever was edited
                numbers = sorted(open_iterations[span.stored.prefix].intersection(numbers))
            for number in numbers:
                step = span.get_step(number)
                if step.address in self._plan.discard:
                    continue
                if step.status is StepStatus.SKIPPED and not step.inputs:
                    continue
                # An edit inside a finished loop or call is an edit of that whole step.
                path = (*addresses.list_ancestors(step.address), step.address)
                blocks = map(record.find_step_at, path)
                outermost = next((block for block in blocks if block and block.finished), None)
                if outermost and outermost.type != ITERATION:
                    changed[outermost.address] = outermost
                if outermost and outermost.address in loop_path:
                    break  # the other iterations are in the same block
        return sorted(changed.values(), key=lambda step: self._drafts.get_sort_key(step.address))

    def _is_upstream_of_stop(self, step: Step) -> bool:
        prefix = addresses.get_block_prefix(step.address)
        unfinished = self._list_unfinished_steps()
        ancestors = {addresses.get_parent(other.address) for other in unfinished}
        stops = [
            s for s in unfinished if s.address not in ancestors and s.address.startswith(prefix)
        ]
        step_path = self._drafts.resolve_address(step.address)
        for stop in stops:
            path = self._drafts.resolve_address(stop.address)
            if path is None or step_path is None or stop.type == ITERATION:
                return True
            # A call depends on all its input; an enclosing loop is a dependency of its inner node.
            readers = [(flow, node) for flow, node in path if node.callee or node is path[-1][1]]
            if any(
                flow is step_path[-1][0] and step.node in collect_dependencies(flow, node)
                for flow, node in readers
            ):
                return True
        return not stops

    def _discard_from_step(self, start: Step, *, later_iterations: bool) -> list[Effect]:
        """Plan to re-execute `start` and all later steps, and return their recorded effects."""
        record, position = self._record, self._drafts.get_sort_key
        origin, ancestors = position(start.address), addresses.list_ancestors(start.address)
        parts = start.address.split("/")
        dropped = []
        for address in record.step_index.by_address:
            if address in ancestors:
                continue
            address_parts = address.split("/")
            fork = next(
                (n for n, (a, b) in enumerate(zip(address_parts, parts, strict=False)) if a != b),
                None,
            )
            if fork is None:
                dropped.append(address)
            elif address_parts[fork].isdecimal() and parts[fork].isdecimal():
                if later_iterations and int(address_parts[fork]) > int(parts[fork]):
                    dropped.append(address)
            elif position("/".join(address_parts[: fork + 1]))[fork] > origin[fork]:
                dropped.append(address)
        self._plan.discard.update(dropped)
        self._plan.reopen += [
            s for ancestor in ancestors if (s := record.find_step_at(ancestor)) and s.finished
        ]
        effect_scopes = {record.step_index.get_effect_scope(address) for address in dropped}
        return [effect for effect in self._effects if effect.place in effect_scopes]


def _build_state_question(reader: Step, effects: Sequence[Effect]) -> Question:
    address = reader.address
    return Question(
        "state-conflict",
        "state-conflict",
        f"Another run changed `$state` after `{address}` read it. Starting there with the current "
        f"values would repeat {format_count(len(effects), 'write')}, from `{effects[0].step}` on. "
        "Start there, or keep the stored state and discard this run's updates.",
        [address],
        [
            Choice("keep", "Keep the stored state", {"keep": True}),
            Choice("restart", "Start there", {"start": address}, f"Start again at {address}"),
        ],
    )


def _build_upstream_question(step: Step, effects: Sequence[Effect]) -> Question:
    return Question(
        f"upstream-changed:{step.address}",
        "upstream-changed",
        f"`{step.address}` has changed since it ran, and it feeds the step that stopped. Running "
        f"it again would repeat {format_count(len(effects), 'write')}, "
        f"from `{effects[0].step}` on. Start "
        "there, or keep its recorded output.",
        [step.address],
        [
            Choice("keep", "Keep its output", {"keep": True}, "Keep the finished steps"),
            Choice(
                "restart", "Start there", {"start": step.address}, f"Start again at {step.address}"
            ),
        ],
    )
