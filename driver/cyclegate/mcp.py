"""The MCP server, which gives an agent its tools. It offers none of the owner's decisions.

Each call opens the repository again, so a long-running server sees every commit and event.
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
from cyclegate.backlog.cautions import cautions
from cyclegate.config.cycle import Cycle
from cyclegate.config.formats import FORMAT
from cyclegate.config.parsing import json_schema
from cyclegate.engine.observer import Observer
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.lifecycle.status import Status
from cyclegate.review.documents import document, fault_document
from cyclegate.sandbox.runner import cancel_all

_INSTRUCTIONS = """\
Changes reach this repository as cycles. Read `policy`. Write the test that will decide the change,
and `propose` a cycle that freezes it. Once the cycle is registered, do the work in the checkout
without committing, `dry_run` until it passes, and `submit`. The loop then checks it, and the owner
decides. `status` tells you why work was refused."""

Document = dict[str, Any]
Id = Annotated[str, Field(description="The cycle's id, such as expire-on-read.")]
OnlyAllowed = Annotated[bool, Field(description="Leave out changes outside `allow`.")]


class _Tools:
    """The tools. Each method's docstring is the description that the agent reads."""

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
            # These two tables hold URLs, which may contain passwords.
            "policy": policy.model_dump(exclude={"notify", "workers"}, warnings=False),
            "cycle_schema": json_schema(Cycle),
        }

    def propose(
        self, id: Id, cycle: Annotated[str, Field(description="The cycle file's text, in TOML.")]
    ) -> Document:
        """Propose a cycle, freezing its `acceptance.files` as the checkout has them now.

        Its state is `registered` if the policy pre-approves it. Otherwise it is `proposed`, and
        `objections` says why it needs the owner. Leave out `[build]` to do the work yourself.
        """
        project = Project.find(self._root)
        status = proposals.propose(project, registration.from_text(id, cycle))
        return _status_document(Observer(project), status) | {"warnings": cautions(project, status)}

    def dry_run(self, id: Id, only_allowed: OnlyAllowed = False) -> Document:
        """Try the checkout's changes against a cycle's bounds, criterion and gates, in the sandbox.

        It uses no attempt and logs nothing. Records, controls and agents' reviews are left out.
        """
        tried = dry_run.dry_run(Project.find(self._root), id, only_allowed=only_allowed)
        return {"format": FORMAT, "id": id, **tried._asdict()}

    def submit(self, id: Id, only_allowed: OnlyAllowed = False) -> Document:
        """Submit the checkout's changes as a cycle's work. Checking it uses one attempt."""
        project = Project.find(self._root)
        status = submission.submit(project, id, only_allowed=only_allowed)
        return _status_document(Observer(project), status) | {
            "submitted": submission.submitted_paths(project, status)
        }

    def status(self, id: Id | None = None) -> Document:
        """Read the status of the open cycles, or of one cycle with its failing output."""
        project = Project.find(self._root)
        ledger = project.log.read()
        if id is None:
            observer = Observer(project)
            cycles = [_status_document(observer, status) for status in ledger.unfinished()]
            return {"format": FORMAT, "paused": bool(ledger.paused), "cycles": cycles}
        status = ledger[id]
        output = project.read_output(status.failing_output)
        return _status_document(Observer(project), status) | {"output": output}


def _status_document(observer: Observer, status: Status) -> Document:
    summary = observer.situation(status).text
    return document(status) | {"summary": summary, "owner_note": status.decision.note}


def _as_mcp_tool(tool: Callable[..., Document]) -> Callable[..., CallToolResult]:
    """Wrap a tool so that its document, or its expected error, becomes an MCP result."""

    @functools.wraps(tool)
    def answer(*args: Any, **kwargs: Any) -> CallToolResult:
        try:
            return _result(tool(*args, **kwargs), is_error=False)
        except (CyclegateError, OSError) as error:
            expected = error if isinstance(error, CyclegateError) else SetupError(f"{error}.")
            return _result({"error": fault_document(expected)}, is_error=True)

    return answer


def _result(answer: Document, *, is_error: bool) -> CallToolResult:
    data = msgspec.json.encode(answer)
    return CallToolResult(
        content=[TextContent(type="text", text=data.decode())],
        structured_content=msgspec.json.decode(data),
        is_error=is_error,
    )


def serve(root: Path) -> None:
    """Serve the tools on stdin and stdout until the client disconnects."""
    server: MCPServer[None] = MCPServer(
        "cyclegate", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
    )
    tools = _Tools(root)
    for tool in (tools.policy, tools.propose, tools.dry_run, tools.submit, tools.status):
        only_reads = tool in (tools.policy, tools.status)
        hints = ToolAnnotations(read_only_hint=only_reads, destructive_hint=False)
        server.add_tool(_as_mcp_tool(tool), annotations=hints, structured_output=False)
    try:
        server.run("stdio")
    finally:
        cancel_all()
