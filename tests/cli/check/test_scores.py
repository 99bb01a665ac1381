from markdown_it import MarkdownIt

from tests.programs import cyclegate

SCORES = b"""arm,axis,check,score,grader,cost
idle,repair,c1,0.25,tests,
idle,repair,c1,0.5,model,
<b>|*x*,repair,c1,0.75,tests,2
<b>|*x*,repair,c1,1,model,
<b>|*x*,repair,c2,N/A,model,1
"""


def scores(*options, code):
    return cyclegate("check", "scores", "-", *options, stdin=SCORES, code=code)


def test_without_a_control_no_score_is_shown():
    result = scores("--json", code=1).json
    assert (result["verdict"], result["axes"]) == ("unscorable", [])


def test_a_control_that_is_not_in_the_file_is_bad_input():
    scores("--control", "placebo", code=2)


def test_graders_stand_side_by_side_and_each_score_has_its_floor():
    lines = scores("--control", "idle", code=0).out.splitlines()
    row, cost = (line.split() for line in lines if "*x*" in line)
    assert row[1:3] == ["1", "0.5"] and row[-7:-5] == ["0.75", "0.25"] and cost[1] == "3"


def test_a_name_stays_text_in_markdown():
    markdown = scores("--control", "idle", "--markdown", code=0).out
    assert "<td>&lt;b&gt;|*x*</td>" in MarkdownIt().enable("table").render(markdown)
