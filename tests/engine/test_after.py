from cyclegate.engine.project import Project
from cyclegate.engine.waiting import unlanded_prerequisites
from tests.audit.scene import adds, message


def test_after_needs_the_cycle_itself_and_not_a_line_that_names_it(world):
    def waits_for():
        project = Project.find(world.root)
        return unlanded_prerequisites(project, project.log.read()["later"])

    world.draft("dep", **adds("dep"))
    world.approve("dep", "--to-branch", "pr")
    world.register("later", after=["dep"])
    forged = message(world, "pr")
    world.commit({"docs/x.md": "other\n"}, forged)
    assert waits_for() == ("dep",)

    world.draft("forger", goal=forged, **adds("dep"))
    world.approve("forger")
    assert waits_for() == ("dep",)

    world.git("reset", "-q", "--hard", "HEAD~2")
    world.git("merge", "-q", "--squash", "pr")
    world.git("commit", "-q", "--no-edit")
    assert waits_for() == ()
