"""A real Gitea on loopback, with the users `owner` and `mate`."""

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
        forge = Gitea(folder, port, {name: token_of(name) for name in ("owner", "mate")})
        with subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options) as server:
            try:
                eventually(lambda: forge("owner", "GET", "version"))
                yield forge
            finally:
                server.kill()
