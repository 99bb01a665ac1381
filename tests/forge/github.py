"""The replies of GitHub Enterprise Server's REST and GraphQL APIs, for `loopback`."""

import re

from tests.forge.loopback import OWN_LOGIN, connection, iso, selected

CONCLUSIONS = {"success": "SUCCESS", "failure": "FAILURE", "pending": None}


def person(login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"__typename": kind, "login": login.removesuffix("[bot]")}


def edited(item):
    edit = item.edit
    return {"lastEditedAt": edit and iso(edit.at), "editor": edit and person(edit.by)}


def comment(item):
    review = item.review and {"state": item.review.state, "submittedAt": iso(item.review.at)}
    return edited(item) | {
        "fullDatabaseId": str(item.id),
        "body": item.text,
        "author": person(item.author),
        "viewerDidAuthor": item.author == OWN_LOGIN,
        "isMinimized": item.resolved and not item.review,
        "createdAt": iso(item.at),
        "submittedAt": None if item.state == "PENDING" else iso(item.at),
        "state": item.state,
        "commit": {"oid": item.commit},
        "path": "src/a.py",
        "line": 1 if item.review and item.review.commit == item.commit else None,
        "originalLine": 1,
        "pullRequestReview": review,
    }


def commit(shop, oid):
    runs = [
        {"name": each.name, "conclusion": CONCLUSIONS[each.state], "databaseId": each.id}
        for each in shop.statuses.get(oid, {}).values()
    ]
    return {"statusCheckRollup": {"contexts": connection(runs)} if runs else None}


def thread(shop, item, query):
    said = item.comments
    labellings = [
        {"__typename": "LabeledEvent", "createdAt": iso(each.at), "actor": person(each.by)}
        | {"label": {"name": "bug"}}
        for each in item.labellings
    ]
    found = edited(item) | {
        "number": item.number,
        "title": item.title,
        "body": item.body,
        "author": person(item.author),
        "closed": item.closed is not None,
        "closedAt": iso(item.closed),
        "comments": connection([comment(x) for x in said if not (x.state or x.review)], query),
        "timelineItems": connection(labellings, query),
    }
    if item.branch:
        head, merged = shop.head(item), item.merged
        lines = [
            {"isResolved": each.resolved, "comments": connection([comment(each)])}
            for each in said
            if each.review
        ]
        pushes = [
            {"createdAt": iso(each.at), "afterCommit": {"oid": each.commit}}
            for each in item.versions[1:]
        ]
        found |= {
            "timelineItems": connection(pushes, query),
            "url": f"https://127.0.0.1/team/shop/pull/{item.number}",
            "state": "MERGED" if merged else "CLOSED" if item.closed else "OPEN",
            "headRefOid": head,
            "baseRefName": item.base,
            "mergeCommit": merged and {"oid": merged.commit},
            "mergedBy": merged and person(merged.by),
            "commits": connection([{"commit": commit(shop, head)}]),
            "reviews": connection([comment(each) for each in said if each.state], query),
            "reviewThreads": connection(lines, query),
        }
    return found | {"updatedAt": iso(item.updated)}


def graphql(shop, fields):
    query, found, errors = fields["query"], {}, []
    assert 'repository(owner: "team", name: "shop")' in query
    for alias, kind, number in re.findall(r"(?:(\w+): )?(issue|pullRequest)\(number: (\d+)", query):
        item = shop.threads.get(int(number))
        if item and bool(item.branch) == (kind == "pullRequest"):
            found[alias or kind] = selected(thread(shop, item, query), query)
        else:
            found[alias or kind] = None
            errors.append({"type": "NOT_FOUND", "message": f"Could not resolve to {number}."})
    if oid := re.search(r'object\(oid: "(\w+)"', query):
        found["object"] = selected(commit(shop, oid[1]), query)
    return {"data": {"repository": found}} | ({"errors": errors} if errors else {})


def list_issues(shop, fields):
    assert (fields["state"], fields["labels"]) == (["open"], ["bug"])
    return [
        {"number": item.number, "title": item.title, "body": item.body, "state": "open"}
        | {"user": {"login": item.author}, "labels": [{"name": "bug"}]}
        | {"updated_at": iso(item.updated), "closed_at": None}
        | ({"pull_request": {"url": "https://127.0.0.1"}} if item.branch else {})
        for item in reversed(shop.threads.values())
        if item.labellings and not item.closed
    ]


def pull(shop, item):
    url = f"https://127.0.0.1/team/shop/pull/{item.number}"
    head = {"ref": item.branch, "sha": shop.head(item)}
    return {"number": item.number, "html_url": url, "head": head}


def list_pulls(shop, fields):
    pulls = reversed(shop.threads.values())
    return [pull(shop, item) for item in pulls if [f"team:{item.branch}"] == fields["head"]]


def open_pull(shop, fields):
    return pull(shop, shop.open_pull(*(fields[key] for key in ("head", "base", "title", "body"))))


def update_pull(shop, fields, number):
    item = shop.threads[int(number)]
    item.title, item.body = fields.get("title", item.title), fields.get("body", item.body)
    item.base = fields.get("base", item.base)
    if fields.get("state") == "closed":
        shop.close(item.number)
    return pull(shop, item)


def post_comment(shop, fields, number):
    return {"id": shop.comment(OWN_LOGIN, int(number), fields["body"])}


def edit_comment(shop, fields, comment_id):
    shop.edit_comment(OWN_LOGIN, comment_id, fields["body"])
    return {"id": int(comment_id)}


def job_log(shop, _, job):
    return f"{shop.log(job)}##[error]Process completed with exit code 1.\nPost job cleanup.\n"


ROOT = "/api/v3/repos/team/shop"
ROUTES = {
    "POST /api/graphql": graphql,
    f"GET {ROOT}/issues": list_issues,
    rf"POST {ROOT}/issues/(\d+)/comments": post_comment,
    rf"PATCH {ROOT}/issues/comments/(\d+)": edit_comment,
    f"GET {ROOT}/pulls": list_pulls,
    f"POST {ROOT}/pulls": open_pull,
    rf"PATCH {ROOT}/pulls/(\d+)": update_pull,
    rf"GET {ROOT}/actions/jobs/(\d+)/logs": job_log,
}
