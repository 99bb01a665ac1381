"""A real Redis on loopback, and real workers, each with a home and a state folder of its own."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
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


_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(f"cyclegate.{name}" for name in ("cli.run", "engine.driver", "workers.server")),
        *("celery.worker.consumer", "kombu.transport.redis", "git", "filelock", __name__),
    ]
)


def _run_cyclegate(args, cwd, env, output):
    from cyclegate.cli.main import program

    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [CYCLEGATE, *args]
    program()


class Background:
    """A `cyclegate` command in the background. It is forked, because the imports are slow."""

    def __init__(self, *args, cwd, env, output):
        self.output = output
        output.write_text("")
        self._process = _FORKS.Process(target=_run_cyclegate, args=(args, cwd, dict(env), output))
        self._process.start()

    @property
    def is_running(self):
        return self._process.is_alive()

    def wait(self, seconds=120):
        self._process.join(seconds)
        return self._process.exitcode

    def stop(self, how=signal.SIGKILL):
        """Send a signal, and return the exit code."""
        if self.is_running:
            os.kill(self._process.pid, how)
        return self.wait(30)


class Farm:
    def __init__(self, folder):
        self.folder = folder
        self.workers = {}
        self.server = None
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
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
        for worker in self.workers.values():
            worker.stop()
        self.kill_broker()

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
        """Start those that aren't running. Each has its name in `$WHO`."""
        new = [n for n in names if n not in self.workers or not self.workers[n].is_running]
        for name in new:
            home = self.folder / name
            home.mkdir(exist_ok=True)
            own = {"HOME": str(home), "WHO": name, "API_TOKEN": f"the-token-of-{name}"}
            env = {"PATH": os.environ["PATH"], **own, **self.env}
            self.workers[name] = Background("worker", cwd=home, env=env, output=home / "output")
        for name in new:
            eventually(lambda name=name: "is ready" in self.output(name))

    def output(self, name):
        return self.workers[name].output.read_text()
