"""`add` on backlogs as people keep them."""

import json
from email.message import EmailMessage
from pathlib import Path

import pytest

from cyclegate.backlog.reading import paths
from cyclegate.backlog.reading.items import LeftOut, Report
from cyclegate.backlog.reports import add
from cyclegate.backlog.titles import find_title
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from tests.agents.scripted import BACKLOG, hire
from tests.backlog.test_reports import WRITE_TEST
from tests.world import FIX

TODO = """\
# Fix plan

Things to do before the release.

- [ ] Totals round down
  It shows 2.67.
  - [ ] Also in the cart
- [x] Login fails
* [ ] Tax is doubled

## Export

1. [ ] It crashes

```
- [ ] Only an example
```
"""
ISSUES = [
    {"number": 7, "title": "Totals round down", "body": "It shows\r\n2.67.", "state": "OPEN"},
    {"number": 8, "title": "Login fails", "body": "", "state": "CLOSED"},
    {"number": 9, "title": "Tax is doubled", "body": None},
]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(files, *arguments):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return paths.read(arguments or list(files))

    return read


def reports(items):
    return [item for item in items if isinstance(item, Report)]


def titles(items):
    return [find_title(report.text) for report in reports(items)]


def left_out(items):
    return [(item.item or item.source, item.why) for item in items if isinstance(item, LeftOut)]


@pytest.mark.parametrize("name", ["TODO.md", "notes.md"])
def test_a_checklist_gives_a_report_for_each_open_box(read, name):
    items = read({name: TODO})
    assert [report.text for report in reports(items)] == [
        "Totals round down\nIt shows 2.67.\n- [ ] Also in the cart",
        "Tax is doubled",
        "It crashes\n\nListed under: Export",
    ]
    assert left_out(items) == [("Login fails", "ticked")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "[ ] One\n[x] Gone\n-[] Two"),
        ("a.md", "- Cart\n  - [ ] One\n- [X] Gone\n  - [ ] Two"),
        ("a.md", "- [ ] One\n- [-] Gone\n- [\xa0] Two"),
        ("a.md", "- [ ] One\n- [ ] Two\n\n## Done\n\n- [ ] Gone"),
        ("a.md", "# Plan\n\n    - [ ] One\n    - [ ] Two\n\n> - [ ] Quoted"),
        ("TODO.md", "- One\n- ~~Gone~~\n- Two"),
        ("todo.txt", "(A) 2026-01-02 One\nx Gone\n\nTwo\n"),
    ],
)
def test_checklists_as_they_are_typed(read, name, text):
    items = read({name: text})
    assert (titles(items), len(left_out(items))) == (["One", "Two"], 1)


@pytest.mark.parametrize(
    "text",
    [
        "# Login fails\n\nIt gives a 500.\n\n- [x] I searched the issues\n- [ ] I can send a fix",
        "# Login fails\n\nIt gives a 500.\n\n## Done when\n\n- [ ] It works\n- [ ] It is tested",
        "# Login fails\n\n- [x] I have searched the issues\n- [ ] I can send a fix",
        "---\ntitle: Login fails\nstatus: To Do\n---\n- [ ] It works\n- [ ] It is tested",
        "# Login fails\n\n1. Open [the page](https://example.com)\n2. Log in",
    ],
)
def test_a_report_with_boxes_of_its_own_stays_whole(read, text):
    assert titles(read({"login.md": text})) == ["Login fails"]


@pytest.mark.parametrize("title", ["Plan page crashes", "Todo items vanish", "Login issues"])
def test_a_report_stays_whole_if_its_title_only_mentions_a_list(read, title):
    text = f"# {title}\n\nIt gives a 500.\n\n- [ ] It works\n- [ ] It is tested"
    assert titles(read({f"{title}.md": text})) == [title]


def jira(issue):
    kind = {"name": "Done" if issue.get("state") == "CLOSED" else "To Do"}
    text = {"type": "paragraph", "content": [{"type": "text", "text": issue["body"] or ""}]}
    fields = {"summary": issue["title"], "status": {"name": "Ours", "statusCategory": kind}}
    return {
        "id": "1",
        "key": f"SHOP-{issue['number']}",
        "fields": fields | {"description": {"content": [text]}},
    }


CSV = """\
Issue key,Summary,Status,Description,Comment,Comment
SHOP-7,Totals round down,Open,"It shows
2.67.",a,b
SHOP-8,Login fails,Done,,,
SHOP-9,Tax is doubled,In Progress,,,
"""
EXPORTS = {
    "gh.json": json.dumps(ISSUES),
    "saved": json.dumps(ISSUES, indent=2),
    "pages.json": json.dumps(ISSUES[:1]) + json.dumps(ISSUES[1:]),
    "lines.jsonl": "\n".join(map(json.dumps, ISSUES)),
    "graphql.json": json.dumps({"data": {"repository": {"issues": {"nodes": ISSUES}}}}),
    "jira.json": json.dumps({"total": 3, "issues": list(map(jira, ISSUES))}),
    "saved-jira": json.dumps({"total": 3, "issues": list(map(jira, ISSUES))}),
    "closed-at.json": json.dumps(ISSUES).replace('"state": "CLOSED"', '"closedAt": "2026-01-02"'),
    "jira.csv": CSV,
    "saved-csv": CSV,
    "excel.txt": CSV.replace(",", "\t").encode("utf-16"),
    "sheet.csv": f"Bugs;;\n;;\n{CSV.replace(',', ';')};;;\n".encode("utf-8-sig"),
    "tabs.tsv": CSV.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_a_report_for_each_open_issue(read, name):
    items = read({name: EXPORTS[name]})
    first, second = reports(items)
    assert (first.name[-2:], second.name[-2:]) == ("-7", "-9")
    assert first.text.split() == ["Totals", "round", "down", "It", "shows", "2.67."]
    assert [item for item, _ in left_out(items)] == ["Login fails"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,price\napple,3\n"),
        ("a.csv", 'Title,Body\nOne,"It is cut sho'),
        ("a.csv", "Title,Body\nOne,a comma, unquoted\n"),
        ("a.json", json.dumps(ISSUES)[:-9]),
        ("a.json", '{"name": "shop", "version": "1.0"}'),
        ("a.json", "[1, 2]"),
        ("a.json", ""),
        ("a.json", "[" * 100_000),
        ("a.yaml", "- title: One\n- title: Two\n"),
        ("a.xlsx", b"PK\3\4"),
        ("a.eml", "Only some text"),
        ("TODO.md", "Fix the totals, and then the tax."),
    ],
    ids=range(12),
)
def test_a_file_that_cannot_be_split_is_refused_by_name(read, name, text):
    with pytest.raises(BadInput, match=name):
        read({name: text})


@pytest.mark.parametrize(
    "text", ['{"error": "Not found"}\nis all that it shows', "Summary, in short\nIt is slow, too"]
)
def test_a_report_that_starts_like_an_export_stays_whole(read, text):
    assert [report.text for report in read({"slow.txt": text})] == [text]


def test_tasks_with_front_matter(read):
    tasks = {
        "t/a.md": "---\ntitle: 'Totals: wrong'\nassignee: jo@example.com\n---\nIt shows 2.67.",
        "t/b.md": "---\r\nTitle: Login fails\r\nStatus: Done\r\n---\r\n",
        "t/c.md": '+++\ntitle = "Tax is doubled"\ndone = false\n+++\n',
        "t/d.md": "---\ntitle: Cart: it is empty\nstatus: open\n---\n",
    }
    items = read(tasks, "t")
    assert titles(items) == ["Totals: wrong", "Tax is doubled", "Cart: it is empty"]
    assert reports(items)[0].text == "# Totals: wrong\n\nIt shows 2.67."
    assert left_out(items) == [("t/b.md", "done")]


@pytest.mark.parametrize(
    ("name", "subtype"), [("price.eml", "plain"), ("price.eml", "html"), ("price.txt", "plain")]
)
def test_an_email_is_decoded_and_loses_its_addresses(read, name, subtype):
    mail = EmailMessage()
    mail["From"], mail["To"] = "Zoë <zoe@example.com>", "help@example.com"
    mail["Subject"] = "Fwd: Le café coûte 0 €"
    body = "Ça coûte 0 pour a+b@shop.example. Zoe@example.com"
    body = f"<style>p {{}}</style><p>{body}</p>" if subtype == "html" else body
    mail.set_content(body, subtype=subtype, charset="latin-1", cte="base64")
    mail.add_attachment(b"\x89PNG", maintype="image", subtype="png", filename="../../.shot.png")
    [report] = read({f"in/{name}": mail.as_bytes()}, "in")
    assert report.text == "Le café coûte 0 €\n\nÇa coûte 0 pour a+b@shop.example. [address]"
    assert (report.name, report.attachments) == ("price", {"shot.png": b"\x89PNG"})


LINKING = {
    "r/bug.md": "# Totals\n\n![](shot%201.png) [prices](./data/prices.txt#L2) <a href='b.md'>b</a>",
    "r/b.md": "# Tax",
    "r/shot 1.png": b"\x89PNG\0",
    "r/data/prices.txt": b"caf\xe9 3",
    "r/other.png": b"\x89PNG\0",
}


def test_linked_files_are_attachments_and_not_reports(read):
    items = read(LINKING, "r")
    assert {report.name: sorted(report.attachments) for report in reports(items)} == {
        "b": [],
        "bug": ["b.md", "data/prices.txt", "shot 1.png"],
    }
    assert [name for name, _ in left_out(items)] == ["r/other.png"]


@pytest.mark.parametrize(
    "task", ["---\nstatus: done\n---\n[it](prices.txt)", "- [x] See [it](prices.txt)"]
)
def test_a_linked_file_does_not_become_a_report_when_its_task_is_done(read, task):
    assert reports(read({"r/task.md": task, "r/prices.txt": "3"}, "r")) == []


def test_an_export_that_is_added_by_itself_brings_none_of_the_files_beside_it(read):
    issues = json.dumps([{"number": 1, "title": "Totals", "body": "[see](taxes.txt)"}])
    items = read({"issues.json": issues, "taxes.txt": "Private"}, "issues.json")
    assert [report.attachments for report in reports(items)] == [{}]
    assert [item for item, _ in left_out(items)] == ["the link to taxes.txt"]


def test_the_agent_reads_only_what_may_be_attached_and_none_of_it_is_in_git(world):
    look = (
        'cd "$CYCLEGATE_ATTACHMENTS"; echo "seen: $(find . -type f | xargs)"; grep -q decoy-1 a.txt'
        " && ! touch new && ! (echo > a.txt)"
    )
    script = f"({look}) && case $CYCLEGATE_ROLE in reproduce) {WRITE_TEST};; build) {FIX};; esac"
    hire(world, script, more=BACKLOG)
    targets = ("a.txt", ".secret", "build/x", "link", "dir/x.md", "../src/a.py", "/etc/hostname")
    links = " ".join(f"[a]({target})" for target in targets)
    world.write({"r/fix.md": f"# Stale\n\n{links}", "r/a.txt": "decoy-1"})
    world.write({"r/.secret": "decoy", "r/build/x": "decoy"})
    (world.root / "r/link").symlink_to(".secret")
    (world.root / "r/dir").symlink_to("../docs")

    added = world("add", "r", "--json").json
    assert [(each["id"], each["attachments"]) for each in added["cycles"]] == [("fix", ["a.txt"])]
    assert len(added["left_out"]) == len(targets) - 1
    assert world.run()["state"] == "drafted"
    assert "seen: ./a.txt\n" in world("logs", "fix").out
    assert not world.git("cat-file", "-t", world.git("hash-object", "r/a.txt"), check=False)


def test_a_checklist_is_added_once_and_says_what_was_left_out(world):
    hire(world, "true", more=BACKLOG)
    world.write({"TODO.md": TODO})
    assert "Left out Login fails, in TODO.md: ticked." in world("add", "TODO.md").out
    world.write({"TODO.md": TODO.replace("[ ] Tax", "[x] Tax") + "\n- [ ] It is slow\n"})
    cycles = world("add", "TODO.md", "--json").json["cycles"]
    assert [(each["id"], each["added"]) for each in cycles] == [
        *(("totals-round-down", False), ("it-crashes", False), ("it-is-slow", True))
    ]


def test_a_task_that_was_added_with_its_front_matter_is_not_added_again(world):
    hire(world, "true", more=BACKLOG)
    task = "---\ntitle: Totals round down\nstatus: open\n---\nIt shows 2.67."
    add(Project.find(world.root), [Report("totals", task)])
    world.write({"totals.md": task.replace("open", "started")})
    [cycle] = world("add", "totals.md", "--json").json["cycles"]
    assert (cycle["id"], cycle["added"]) == ("totals", False)
