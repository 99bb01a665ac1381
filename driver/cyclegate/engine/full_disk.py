"""Telling a build that filled the disk from a disk that was already short of space."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.trust.blame import filled_the_disk
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.workspace.workspace import Workspace


@contextmanager
def watching_the_disk(workspace: Workspace) -> Iterator[None]:
    """Raise Refusal in place of the error from a full disk, if the build's own files filled it."""
    state, view = workspace.factory.repo.state, workspace.working_copy.view
    before = shutil.disk_usage(state)
    try:
        yield
    except (SetupError, OSError):
        if shutil.disk_usage(state).free < limits.LOW_DISK_BYTES:
            remove(view.overlay.upper if view.overlay else view.files)
            if filled_the_disk(before.total, before.free, shutil.disk_usage(state).free):
                workspace.factory.outputs.blame(None)
                message = (
                    f"The build filled the disk of {state}, which had "
                    f"{before.free // limits.MB:,} MB free. Its files have been removed."
                )
                raise Refusal(Code.BUILD_FAILED, message) from None
        raise
