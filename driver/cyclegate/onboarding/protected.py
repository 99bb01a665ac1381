"""The part of ``doctor`` that says which files each of the policy's commands puts off limits."""

from collections.abc import Iterator

from cyclegate.engine.project import Project
from cyclegate.engine.protection import reaches
from cyclegate.onboarding.diagnoses import Diagnosis, ok, warning
from cyclegate.text import listed
from cyclegate.trust.changes import Oid

_SHOWN = 20


def protected(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """List what is protected for each command, and warn if it may run more than that."""
    policy = project.rules(tip).policy
    declared = {f"the gate {gate.name}": gate.files for gate in policy.gates}
    for user, found in reaches(project.git, tip, policy):
        files = declared.get(user, ())
        guarded = [
            *sorted(found.run),
            *files,
            *(f"the scripts that it runs from {path}" for path in found.tasks),
            *(
                f"{path} (unless `allow` has its exact path)"
                for path in sorted(found.suspected & found.named - found.run)
            ),
        ]
        what = listed(guarded, _SHOWN) or "nothing, as it names no script in the repository"
        yield ok("protected", f"Protected for {user}: {what}.")
        if found.doubts and not files:
            key = "its `files`" if user in declared else "`protect`"
            yield warning(
                "protected",
                f"The work may be able to change what {user} runs: "
                f"{listed(sorted(found.doubts))}. List the files that it depends on in {key}.",
            )
