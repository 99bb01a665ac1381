from tests.sandbox.world import PYTHON


def test_what_a_python_build_prints_is_saved_although_it_never_flushes(world):
    world.refusal(build={"run": [PYTHON, "-c", "import os; print('x' * 9); os._exit(1)"]})
    assert "x" * 9 in world("logs", "fix").out
