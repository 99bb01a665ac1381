import pytest

from cyclegate.trust.same_change import Edit, has_one_place, is_same, is_same_append


def function(name, value="False", steps="abc"):
    lines = "".join(f"    {step}()\n" for step in steps)
    return f"def {name}():\n{lines}    return {value}\n    #\n    #\n    #\n"


def edit(old, new):
    return Edit(old.encode(), new.encode())


F, G, NEW_F, NEW_G = function("f"), function("g"), function("f", "True"), function("g", "True")
APPROVED = edit(F + G, NEW_F + G)


@pytest.mark.parametrize(
    ("old", "new", "answer"),
    [
        (F + G, NEW_F + G, True),
        (f"import x\n{F}{G}end\n", f"import x\n{NEW_F}{G}end\n", True),
        (F + G, F + NEW_G, False),
        (f"import x\n{F}{G}", f"import x\n{F}{NEW_G}", None),
        (G + F, NEW_G + F, None),
        (G, NEW_G, None),
        (F + G + F + G, NEW_F + G + F + G, None),
        (function("f", steps="abx") + G, function("f", "True", "abx") + G, None),
        (f"import x\n{F}{G}", f"{NEW_F}{G}", None),
    ],
)
def test_only_an_edit_in_the_same_place_is_proven(old, new, answer):
    assert is_same(APPROVED, edit(old, new)) is answer


@pytest.mark.parametrize("heading_end", ["():", "()\n{", "(\n    a,\n) -> bool:"])
def test_the_same_lines_in_another_block_are_not_proven(heading_end):
    f, new_f, g, new_g = (text.replace("():", heading_end) for text in (F, NEW_F, G, NEW_G))
    assert is_same(edit(f, new_f), edit(g, new_g)) is None
    assert is_same(edit(f, new_f), edit(f"import x\n{f}", f"import x\n{new_f}"))


def test_context_that_occurs_twice_places_nothing():
    assert has_one_place(edit(F, NEW_F))
    assert not has_one_place(APPROVED)


def test_an_append_needs_no_context():
    assert is_same_append(edit("a\n", "a\nx\n"), edit("b\n", "b\nx\n"))
    assert not is_same_append(edit("a\n", "a\nx\n"), edit("b\n", "x\nb\n"))
