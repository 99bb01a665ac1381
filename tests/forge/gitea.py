"""A real Gitea on loopback, with the users `owner`, `mate` and `stranger`."""

import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.programs import need

CONFIG = """\
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""
NOBODY = 65534
USERS = ("owner", "mate", "stranger")
REPO = "repos/owner/shop"


def eventually(action, seconds=120):
    """Repeat a request until the server takes it: Gitea does much in the background."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            return action()
        time.sleep(0.3)
    return action()


class Gitea:
    def __init__(self, folder, port, tokens):
        self.folder, self.url, self.tokens = Path(folder), f"http://127.0.0.1:{port}", tokens

    def __call__(self, user, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        headers["Content-Type"] = "application/json"
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def create_repository(self, user, name):
        self(user, "POST", "user/repos", name=name)
        # This hook starts Gitea again for each pushed ref, only to guard refs/pull/. Branches are
        # protected by the pre-receive hook.
        (self.folder / f"data/gitea-repositories/{user}/{name}.git/hooks/update").unlink()

    def remote(self, user, repository):
        return f"{self.url.replace('//', f'//{user}:{self.tokens[user]}@')}/{repository}.git"


class Shop:
    """What people do in the repository owner/shop. `loopback.Shop` has the same methods."""

    preset = "tea"

    def __init__(self, forge):
        self.call, self.remote = forge, functools.partial(forge.remote, repository="owner/shop")
        forge.create_repository("owner", "shop")
        forge("owner", "PUT", f"{REPO}/collaborators/mate", permission="write")
        self.bug = forge("owner", "POST", f"{REPO}/labels", name="bug", color="#ff0000")["id"]
        login = ("--name", "test", "--url", forge.url, "--token", forge.tokens["owner"])
        subprocess.run([need("tea"), "login", "add", *login], check=True, stdin=subprocess.DEVNULL)

    def file(self, user, title, body):
        return self.call(user, "POST", f"{REPO}/issues", title=title, body=body)["number"]

    def label(self, user, number):
        self.call(user, "POST", f"{REPO}/issues/{number}/labels", labels=[self.bug])

    def comment(self, user, number, text):
        return self.call(user, "POST", f"{REPO}/issues/{number}/comments", body=text)["id"]

    def edit_comment(self, user, comment, text):
        time.sleep(1.1)  # Gitea's times are in whole seconds.
        self.call(user, "PATCH", f"{REPO}/issues/comments/{comment}", body=text)

    def comments(self, number):
        found = self.call("owner", "GET", f"{REPO}/issues/{number}/comments")
        return [(each["user"]["login"], each["body"]) for each in found]

    def is_open(self, number):
        return self.call("owner", "GET", f"{REPO}/issues/{number}")["state"] == "open"

    def pulls(self):
        found = self.call("owner", "GET", f"{REPO}/pulls?state=all")
        return [(each["number"], each["title"], each["body"]) for each in found]

    def base_of(self, number):
        return self.call("owner", "GET", f"{REPO}/pulls/{number}")["base"]["ref"]

    def check(self, commit, name, state, log=""):
        status = {"context": name, "state": state, "description": log}
        self.call("owner", "POST", f"{REPO}/statuses/{commit}", **status)

    def wait_for_head(self, number, commit):
        """Gitea updates a pull request some time after a push."""

        def require_head():
            if self.call("owner", "GET", f"{REPO}/pulls/{number}")["head"]["sha"] != commit:
                raise OSError("The pull request is at an earlier commit.")

        eventually(require_head)

    def review(self, user, number, state, text="", commit=None, lines=()):
        event = {"CHANGES_REQUESTED": "REQUEST_CHANGES"}.get(state, state)
        comments = [{"path": "src/a.py", "new_position": 1, "body": line} for line in lines]
        review = {"event": event, "body": text, "commit_id": commit, "comments": comments}
        self.call(user, "POST", f"{REPO}/pulls/{number}/reviews", **review)

    def merge(self, user, number):
        eventually(lambda: self.call(user, "POST", f"{REPO}/pulls/{number}/merge", Do="squash"))


@contextmanager
def started():
    program = need("gitea")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "app.ini").write_text(CONFIG.format(folder=folder, port=port))
        options = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": folder, "USER": "nobody"}}
        if os.getuid() == 0:  # Gitea refuses to run as root.
            program = shutil.copy(program, folder)
            for path in (folder, f"{folder}/app.ini"):
                os.chown(path, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        gitea = [program, "--config", f"{folder}/app.ini"]

        def run(*args):
            done = subprocess.run([*gitea, *args], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        def token_of(name):
            who = ("--username", name, "--email", f"{name}@example.com", "--random-password")
            flags = ("--must-change-password=false", "--access-token")
            return run("admin", "user", "create", *who, *flags).split()[-1]

        run("migrate")
        forge = Gitea(folder, port, {name: token_of(name) for name in USERS})
        with subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options) as server:
            try:
                eventually(lambda: forge("owner", "GET", "version"))
                yield forge
            finally:
                server.kill()
