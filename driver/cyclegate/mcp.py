"""The agent's side of the driver, as MCP tools. None of them is a decision of the owner's.

Each call opens the repository anew, so a server that lives for days sees every commit and event.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from cyclegate import __version__
from cyclegate.backlog import dry_run, proposals, registration, submission
from cyclegate.backlog.registration import cautions
from cyclegate.config.cycle import Cycle
from cyclegate.config.formats import FORMAT
from cyclegate.config.parsing import json_schema
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.lifecycle.status import Status
from cyclegate.review.documents import document, fault_document, summary
from cyclegate.sandbox.runner import cancel_all
from cyclegate.workspace.outputs import Outputs

_INSTRUCTIONS = """\
Changes reach this repository as cycles. Read `policy`. Write the test that will decide the change,
and `propose` a cycle that freezes it. Once the cycle is registered, do the work in the checkout
without committing, `dry_run` until it passes, and `submit`. The loop then checks it, and the owner
decides. `status` tells you why work was refused."""

Document = dict[str, Any]
Id = Annotated[str, Field(description="The cycle's id, such as expire-on-read.")]
OnlyAllowed = Annotated[bool, Field(description="Leave behind all that is outside `allow`.")]


class _Tools:
    def __init__(self, root: Path) -> None:
        self._root = root

    def policy(self) -> Document:
        """Read the owner's rules as committed, and the schema of a cycle file.

        A cycle that stays within `proposals` is registered without waiting for the owner.
        """
        project = Project.find(self._root)
        branch, tip = registration.target(project, None)
        layout, policy = project.rules(tip)
        return {
            "format": FORMAT,
            "branch": branch,
            "path": layout.policy,
            # These two hold addresses, which may hold passwords.
            "policy": policy.model_dump(exclude={"notify", "workers"}, warnings=False),
            "cycle_schema": json_schema(Cycle),
        }

    def propose(
        self, id: Id, cycle: Annotated[str, Field(description="The cycle file's text, in TOML.")]
    ) -> Document:
        """Propose a cycle, freezing its `acceptance.files` as the checkout has them now.

        It comes back `registered`, or `proposed` with the objections for which it waits for the
        owner. Leave out `[build]` to do the work yourself.
        """
        project = Project.find(self._root)
        status = proposals.propose(project, registration.from_text(id, cycle))
        return _told(status) | {"warnings": cautions(project, status)}

    def dry_run(self, id: Id, only_allowed: OnlyAllowed = False) -> Document:
        """Try the checkout's changes against a cycle's bounds, criterion and gates, in the sandbox.

        It uses no attempt and logs nothing. Records, controls and agents' reviews are left out.
        """
        tried = dry_run.dry_run(Project.find(self._root), id, only_allowed=only_allowed)
        return {"format": FORMAT, "id": id, **tried._asdict()}

    def submit(self, id: Id, only_allowed: OnlyAllowed = False) -> Document:
        """Hand in the checkout's changes as a cycle's work. The next run checks it: one attempt."""
        return _told(submission.submit(Project.find(self._root), id, only_allowed=only_allowed))

    def status(self, id: Id | None = None) -> Document:
        """Read where the open cycles stand; or one, with the output behind its refusal."""
        project = Project.find(self._root)
        ledger = project.log.read()
        if id is None:
            cycles = [_told(status) for status in ledger.unfinished()]
            return {"format": FORMAT, "paused": bool(ledger.paused), "cycles": cycles}
        status = ledger[id]
        output = Outputs(project.repo, status.id).blamed() if status.refusal else ""
        return _told(status) | {"output": output}


def _told(status: Status) -> Document:
    return document(status) | {"summary": summary(status), "owner_note": status.note}


def _answering(tool: Callable[..., Document]) -> Callable[..., CallToolResult]:
    @functools.wraps(tool)
    def answer(*args: Any, **kwargs: Any) -> CallToolResult:
        try:
            return _result(tool(*args, **kwargs), is_error=False)
        except (CyclegateError, OSError) as error:
            fault = error if isinstance(error, CyclegateError) else SetupError(f"{error}.")
            return _result({"error": fault_document(fault)}, is_error=True)

    return answer


def _result(answer: Document, *, is_error: bool) -> CallToolResult:
    data = msgspec.json.encode(answer)
    return CallToolResult(
        content=[TextContent(type="text", text=data.decode())],
        structured_content=msgspec.json.decode(data),
        is_error=is_error,
    )


def serve(root: Path) -> None:
    server: MCPServer[None] = MCPServer(
        "cyclegate", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    tools = _Tools(root)
    for tool in (tools.policy, tools.propose, tools.dry_run, tools.submit, tools.status):
        only_reads = tool in (tools.policy, tools.status)
        hints = ToolAnnotations(read_only_hint=only_reads, destructive_hint=False)
        server.add_tool(_answering(tool), annotations=hints, structured_output=False)
    try:
        server.run("stdio")
    finally:
        cancel_all()
