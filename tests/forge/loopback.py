"""A forge on loopback for the real `gh` and `glab`: one repository, and what people do in it.

`github.py` and `gitlab.py` put its state into each forge's replies. Git reaches the repository as a
folder. The clock is the forge's own, and every action takes a few minutes.
"""

import itertools
import json
import re
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace as Record
from urllib.parse import parse_qs, urlsplit

from tests.programs import need

TOKEN = "made-up-token-for-a-test"
OWN_LOGIN = "owner"


def iso(seconds):
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Shop:
    """The repository team/shop. An issue and a pull request are each a thread with a number."""

    def __init__(self, preset, folder):
        self.preset, self.folder, self.url = preset, folder, None
        self.now = int(time.time()) - 30 * 24 * 3600
        self.threads, self.statuses, self.requests = {}, {}, []
        self.ids = itertools.count(1001)
        self.interfere = lambda method, path, reply: reply
        """Tests replace this, to lose a reply or to change it."""
        subprocess.run(["git", "init", "-q", "--bare", folder], check=True)

    def git(self, *args):
        done = subprocess.run(["git", "-C", self.folder, *args], capture_output=True, text=True)
        return None if done.returncode else done.stdout.strip()

    def remote(self, user):
        return self.url

    def _act(self, thread=None):
        """Return the time of an action, and let a few minutes pass."""
        at, self.now = self.now, self.now + 300
        if thread:
            thread.updated = at
        return at

    def _open(self, user, title, body, **more):
        number = len(self.threads) + 1
        thread = Record(number=number, author=user, title=title, body=body, closed=None, **more)
        thread.comments, thread.labellings, thread.edit = [], [], None
        self.threads[number] = thread
        self._act(thread)
        return thread

    # Issues

    def file(self, user, title, body):
        return self._open(user, title, body, branch=None).number

    def label(self, user, number):
        thread = self.threads[number]
        thread.labellings.append(Record(by=user, at=self._act(thread)))

    def edit(self, user, number, body):
        thread = self.threads[number]
        thread.body, thread.edit = body, Record(by=user, at=self._act(thread))

    def close(self, number):
        thread = self.threads[number]
        thread.closed = self._act(thread)

    def is_open(self, number):
        return self.threads[number].closed is None

    def comment(self, user, number, text, *, review=None, state=None, commit=None):
        thread = self.threads[number]
        comment = Record(id=next(self.ids), author=user, text=text, at=self._act(thread))
        comment.edit, comment.resolved = None, False
        comment.review, comment.state, comment.commit = review, state, commit
        thread.comments.append(comment)
        return comment.id

    def find(self, comment_id):
        every = (each for thread in self.threads.values() for each in thread.comments)
        return next(each for each in every if each.id == int(comment_id))

    def edit_comment(self, user, comment_id, text):
        comment = self.find(comment_id)
        comment.text, comment.edit = text, Record(by=user, at=self._act())

    def comments(self, number):
        return [(each.author, each.text) for each in self.threads[number].comments]

    # Pull requests

    def open_pull(self, branch, base, title, body):
        pull = self._open(OWN_LOGIN, title, body, branch=branch, base=base, merged=None)
        pull.versions = []
        self.head(pull)
        return pull

    def head(self, pull):
        """Return a pull request's commit, and note when it changed."""
        commit = None if pull.closed else self.git("rev-parse", f"refs/heads/{pull.branch}")
        if commit and commit not in [each.commit for each in pull.versions[-1:]]:
            pull.versions.append(Record(commit=commit, at=self._act(pull)))
        return pull.versions[-1].commit

    def wait_for_head(self, number, commit):
        assert self.head(self.threads[number]) == commit

    def pulls(self):
        return [(x.number, x.title, x.body) for x in self.threads.values() if x.branch]

    def base_of(self, number):
        return self.threads[number].base

    def check(self, commit, name, state, log=""):
        check = Record(id=next(self.ids), name=name, state=state, log=log)
        self.statuses.setdefault(commit, {})[name] = check

    def log(self, job):
        every = (each for checks in self.statuses.values() for each in checks.values())
        return next(f"\x1b[31m{each.log}\x1b[0m\n" for each in every if each.id == int(job))

    def review(self, user, number, state, text="", commit=None, lines=()):
        commit = commit or self.head(self.threads[number])
        ids = [self.comment(user, number, line) for line in lines]
        review = self.find(self.comment(user, number, text, state=state, commit=commit))
        for comment_id in ids:
            self.find(comment_id).review = review
        return review

    def merge(self, user, number):
        """Squash a pull request under its title, and close the issues that it names."""
        pull = self.threads[number]
        tree = self.git("merge-tree", "--write-tree", pull.base, self.head(pull))
        commit = self.git("commit-tree", tree, "-p", pull.base, "-m", f"{pull.title} (#{number})")
        self.git("update-ref", f"refs/heads/{pull.base}", commit)
        pull.merged = Record(by=user, commit=commit)
        self.close(number)
        for issue in re.findall(r"(?i)\b(?:fix|clos|resolv)\w*:? +#(\d+)", pull.body):
            self.close(int(issue))


def selected(reply, query):
    """Leave out the fields that a GraphQL query doesn't name."""
    if isinstance(reply, list):
        return [selected(each, query) for each in reply]
    if not isinstance(reply, dict):
        return reply
    named = set(re.findall(r"\w+", query))
    return {key: selected(value, query) for key, value in reply.items() if key in named}


def connection(nodes, query=""):
    """Return one page of a GraphQL connection. Pages are short, so that tests need several."""
    cursor = re.search(r'after: "(\d+)"', query)
    start = int(cursor[1]) if cursor else 0
    end = start + 5 if "pageInfo" in query else len(nodes)
    page = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
    return {"nodes": nodes[start:end], "pageInfo": page, "totalCount": len(nodes)}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        shop, url = self.server.shop, urlsplit(self.path)
        assert TOKEN in str(self.headers)
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        query = parse_qs(url.query)
        shop.requests.append((self.command, url.path))
        reply = Record(status=404, body={"message": "Not Found"}, headers={})
        for pattern, action in self.server.routes.items():
            if match := re.fullmatch(pattern, f"{self.command} {url.path}"):
                reply.status, reply.body = 200, action(shop, query | fields, *match.groups())
        if isinstance(reply.body, list):
            size, page = int(query["per_page"][0]), int(query["page"][0])
            if len(reply.body) > page * size:
                reply.headers["Link"] = '<https://127.0.0.1/next>; rel="next"'
            reply.body = reply.body[(page - 1) * size : page * size]
        if reply := shop.interfere(self.command, url.path, reply):
            self.send(reply)

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def send(self, reply):
        is_text = isinstance(reply.body, str)
        data = (reply.body if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        kind = "text/plain" if is_text else "application/json"
        for pair in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(data)

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.shop.now)

    def log_message(self, *_):
        pass


@contextmanager
def started(preset, routes, folder, monkeypatch):
    need(preset)
    pem, key = folder / "server.pem", folder / "server.key"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [need("openssl"), *request.split(), "-keyout", key, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.shop, server.routes = Shop(preset, folder / "origin.git"), routes
        server.shop.url = url = f"https://127.0.0.1:{server.server_port}/team/shop.git"
        setting = ("--global", f"url.{folder}/origin.git.insteadOf", url)
        subprocess.run(["git", "config", *setting], check=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.shop
        finally:
            server.shutdown()
