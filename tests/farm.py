"""A real Redis on loopback, and real workers, each with a home and a state folder of its own."""

import os
import socket
import subprocess
import time

import redis

from tests.programs import CYCLEGATE, need

KEY = "0123456789abcdef-the-shared-key-0123456789abcdef"
PASSWORD = "the-password-of-the-broker"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Farm:
    def __init__(self, folder):
        self.folder = folder
        self.workers = {}
        self.server = None
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            self.port = spare.getsockname()[1]
        self.address = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.env = {"CYCLEGATE_BROKER": self.address, "CYCLEGATE_WORKER_KEY": KEY}
        # A project's own settings for Celery must not steer ours.
        for name in ("BROKER_URL", "RESULT_BACKEND", "LOADER", "CONFIG_MODULE"):
            self.env[f"CELERY_{name}"] = "unknown"
        self.redis = redis.Redis.from_url(self.address)

    def __enter__(self):
        self.start_broker()
        return self

    def __exit__(self, *_):
        for process in [*self.workers.values(), self.server]:
            process.kill()
            process.wait()

    def start_broker(self):
        log = self.folder / "redis.log"
        log.write_text("")
        options = {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD, "save": ""}
        words = [str(word) for key, value in options.items() for word in (f"--{key}", value)]
        command = [need("redis-server"), *words, "--logfile", log]
        self.server = subprocess.Popen(command, cwd=self.folder)
        eventually(lambda: "Ready to accept connections" in log.read_text())

    def kill_broker(self):
        self.server.kill()
        self.server.wait()

    def start_workers(self, *names):
        """Those that aren't running. Each has its name in `$WHO`."""
        new = [n for n in names if n not in self.workers or self.workers[n].poll() is not None]
        for name in new:
            home = self.folder / name
            home.mkdir(exist_ok=True)
            own = {"HOME": str(home), "WHO": name, "API_TOKEN": f"the-token-of-{name}"}
            with (home / "said").open("w") as said:
                self.workers[name] = subprocess.Popen(
                    [CYCLEGATE, "worker"],
                    cwd=home,
                    env={"PATH": os.environ["PATH"], **own, **self.env},
                    stdout=said,
                    stderr=said,
                )
        for name in new:
            eventually(lambda name=name: "is ready" in self.said(name))

    def said(self, name):
        return (self.folder / name / "said").read_text()
