"""The replies of GitLab's REST and GraphQL APIs, for `loopback`."""

import json
import re

from tests.forge.loopback import OWN_LOGIN, connection, iso, selected

STATUSES = {"success": "success", "failure": "failed", "pending": "running"}
VERDICTS = {"APPROVED": "approved this merge request", "CHANGES_REQUESTED": "requested changes"}


def note(number, author, text, at, *, system=False, edit=None, **more):
    return {
        "id": f"gid://gitlab/Note/{number}",
        "body": text,
        "system": system,
        "internal": False,
        "resolved": False,
        "createdAt": iso(at),
        "author": {"username": author},
        "lastEditedAt": iso(edit.at if edit else at),
        "lastEditedBy": edit and {"username": edit.by},
        "position": None,
    } | more


def notes(item):
    """A review is a note with its summary, followed by a system note with its verdict."""
    found = []
    for each in item.comments:
        if "PENDING" in (each.state, each.review and each.review.state):
            continue  # Draft notes are in another list.
        if each.text:
            position = each.review and {"filePath": "src/a.py", "newLine": 1, "oldLine": None}
            more = {"edit": each.edit, "position": position, "resolved": each.resolved}
            found.append(note(each.id, each.author, each.text, each.at, **more))
        if words := VERDICTS.get(each.state):
            found.append(note(each.id + 10**6, each.author, words, each.at, system=True))
    if edit := item.edit:
        found.append(note(1, edit.by, "changed the description", edit.at, system=True))
    return found


def jobs(shop, commit):
    return [
        {"id": f"gid://gitlab/Ci::Build/{each.id}", "name": each.name, "allowFailure": False}
        | {"status": STATUSES[each.state].upper()}
        for each in shop.statuses.get(commit, {}).values()
    ]


def merge_request(shop, item):
    head, merged = shop.head(item), item.merged
    found = jobs(shop, head)
    states = [job["status"] for job in found]
    status = next((each for each in ("RUNNING", "FAILED") if each in states), "SUCCESS")
    return {
        "iid": str(item.number),
        "webUrl": f"https://127.0.0.1/team/shop/-/merge_requests/{item.number}",
        "state": "merged" if merged else "closed" if item.closed else "opened",
        "updatedAt": iso(item.updated),
        "diffHeadSha": head,
        "targetBranch": item.base,
        "mergeCommitSha": None,  # This project merges by fast-forward.
        "mergeUser": merged and {"username": merged.by},
        "resolvedDiscussionsCount": sum(each.resolved for each in item.comments),
        "headPipeline": {"status": status, "jobs": connection(found)} if found else None,
    }


def graphql(shop, fields):
    query = fields["query"]
    assert 'project(fullPath: "team/shop")' in query
    if iids := re.search(r"mergeRequests\(iids: (\[.*?\])", query):
        nodes = [merge_request(shop, shop.threads[int(iid)]) for iid in json.loads(iids[1])]
        project = {"mergeRequests": connection(nodes)}
    else:
        kind, iid = re.search(r'(issue|mergeRequest)\(iid: "(\d+)"', query).groups()
        project = {kind: {"notes": connection(notes(shop.threads[int(iid)]), query)}}
    return {"data": {"project": selected(project, query)}}


def list_issues(shop, fields):
    issues = [item for item in reversed(shop.threads.values()) if not item.branch]
    if "iids[]" in fields:
        issues = [item for item in issues if str(item.number) in fields["iids[]"]]
    else:
        assert (fields["state"], fields["labels"]) == (["opened"], ["bug"])
        issues = [item for item in issues if item.labellings and not item.closed]
    return [
        {"iid": item.number, "title": item.title, "description": item.body}
        | {"author": {"username": item.author}, "state": "closed" if item.closed else "opened"}
        | {"updated_at": iso(item.updated), "closed_at": iso(item.closed)}
        for item in issues
    ]


def label_events(shop, _, number):
    return [
        {"action": "add", "label": {"name": "bug"}}
        | {"user": {"username": each.by}, "created_at": iso(each.at)}
        for each in shop.threads[int(number)].labellings
    ]


def get_pull(shop, _, number):
    item = shop.threads[int(number)]
    return {
        "iid": item.number,
        "web_url": f"https://127.0.0.1/team/shop/-/merge_requests/{item.number}",
        "sha": shop.head(item),
        "squash_commit_sha": item.merged and item.merged.commit,
        "source_project_id": 1,
        "target_project_id": 1,
    }


def list_pulls(shop, fields):
    pulls = [x for x in reversed(shop.threads.values()) if [x.branch] == fields["source_branch"]]
    return [get_pull(shop, {}, item.number) for item in pulls]


def open_pull(shop, fields):
    keys = ("source_branch", "target_branch", "title", "description")
    return get_pull(shop, {}, shop.open_pull(*(fields[key] for key in keys)).number)


def update_pull(shop, fields, number):
    item = shop.threads[int(number)]
    item.title, item.body = fields.get("title", item.title), fields.get("description", item.body)
    item.base = fields.get("target_branch", item.base)
    if fields.get("state_event") == "close":
        shop.close(item.number)
    return get_pull(shop, {}, number)


def approvals(shop, _, number):
    approvers = {x.author for x in shop.threads[int(number)].comments if x.state == "APPROVED"}
    return {"approved_by": [{"user": {"username": each}} for each in approvers]}


def versions(shop, _, number):
    found = reversed(shop.threads[int(number)].versions)
    return [{"head_commit_sha": each.commit, "created_at": iso(each.at)} for each in found]


def statuses(shop, _, commit):
    return [{"name": job["name"], "status": job["status"].lower()} for job in jobs(shop, commit)]


def post_note(shop, fields, number):
    return {"id": shop.comment(OWN_LOGIN, int(number), fields["body"])}


def edit_note(shop, fields, note_id):
    shop.edit_comment(OWN_LOGIN, note_id, fields["body"])
    return {"id": int(note_id)}


API = "(?:/gitlab)?/api"
ROOT = f"{API}/v4/projects/team%2Fshop"
ROUTES = {
    f"POST {API}/graphql/?": graphql,
    f"GET {API}/v4/user": lambda *_: {"username": OWN_LOGIN},
    f"GET {ROOT}/issues": list_issues,
    rf"GET {ROOT}/issues/(\d+)/resource_label_events": label_events,
    rf"POST {ROOT}/issues/(\d+)/notes": post_note,
    rf"PUT {ROOT}/issues/\d+/notes/(\d+)": edit_note,
    f"GET {ROOT}/merge_requests": list_pulls,
    f"POST {ROOT}/merge_requests": open_pull,
    rf"GET {ROOT}/merge_requests/(\d+)": get_pull,
    rf"PUT {ROOT}/merge_requests/(\d+)": update_pull,
    rf"GET {ROOT}/merge_requests/(\d+)/approvals": approvals,
    rf"GET {ROOT}/merge_requests/(\d+)/versions": versions,
    rf"GET {ROOT}/repository/commits/(\w+)/statuses": statuses,
    rf"GET {ROOT}/jobs/(\d+)/trace": lambda shop, _, job: shop.log(job),
}
