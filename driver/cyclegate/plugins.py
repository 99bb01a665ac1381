"""Connects agents, controls and workers to the engine's protocols for them.

Each is imported on first use, so that a cycle doesn't pay for loading what it doesn't use.
"""

from cyclegate.config.policy import Workers
from cyclegate.engine.checking import Checked, Copy
from cyclegate.engine.context import Builder, ControlRunner, Plugins, Reviewer
from cyclegate.workspace.workspace import WorkspaceFactory


def _builder() -> Builder:
    from cyclegate.agents import builder

    return builder


def _reviewer() -> Reviewer:
    from cyclegate.agents import reviewer

    return reviewer


def _controls() -> ControlRunner:
    from cyclegate.controls import of_cycle as controls

    return controls


def _check_on_worker(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> Checked:
    from cyclegate.workers.client import check_on_worker

    return check_on_worker(factory, workers, copy)


PLUGINS = Plugins(_builder, _reviewer, _controls, _check_on_worker)
