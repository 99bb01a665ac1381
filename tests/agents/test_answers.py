import pytest

from cyclegate.agents.answers import parse_findings


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        ('{"findings": []}', []),
        ('{"verdict": "pass"}', []),
        ('Fine {"but": 1}.\n```json\n{"findings": ["a", {"text": "b"}]}\n```\n', ["a", "b"]),
        ('{"verdict": "pass", "findings": ["a"]}', ["a"]),
        ('{"findings": [{"issue": 3}]}', ['{"issue": 3}']),
        ("", None),
        ("Looks good to me.", None),
        ('The test has {"findings": []} in it, which is wrong.', None),
        ('{"findings": ["a"]}\nOtherwise I would have said {"findings": []}', ["a"]),
        ('{"findings": [{"text": "it returns", "sentence": {"findings": []}', None),
        ('{"result": {"findings": []}}', None),
        ('{"verdict": "fail", "findings": []}', None),
        ('{"findings": "none"}', None),
        ('{"findings": null}', None),
        pytest.param('{"a":' * 5000, None, id="deep"),
    ],
)
def test_only_a_whole_answer_at_the_end_is_read(answer, texts):
    found = parse_findings(answer)
    assert (found and [finding.text for finding in found]) == texts
