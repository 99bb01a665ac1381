"""Runs a job with the policy's services, and decides who is at fault if one doesn't start."""

from collections.abc import Callable, Sequence

from cyclegate.config import commands, policy
from cyclegate.sandbox.job import Job, Outcome, Service
from cyclegate.sandbox.level import Sandbox, not_run
from cyclegate.sandbox.process import ServiceFailed


def of(services: Sequence[policy.Service]) -> tuple[Service, ...]:
    return tuple(
        Service(each.name, commands.argv(each.run), commands.argv(each.ready or ()), each.timeout)
        for each in services
    )


def run(sandbox: Sandbox, job: Job, try_on_base: Callable[[], None] | None) -> Outcome:
    """Run the job. ``try_on_base`` starts the services without the work, or raises SetupError.

    A service may run the project's own code, so the work can break it. That takes evidence: it
    must fail with the work, start without it, and fail with it again.
    """
    try:
        return sandbox.run(job)
    except ServiceFailed:
        if not try_on_base:  # This is that trial.
            raise
        try_on_base()
    try:
        return sandbox.run(job)
    except ServiceFailed as error:
        return not_run(job, f"{error.message} It starts without the work.")
