from cyclegate.cli.output import Json, show, tell
from cyclegate.config.formats import FORMAT
from cyclegate.text import counted


def command(as_json: Json = False) -> None:
    """Run a driver's gates, controls and mutants on this machine, one at a time, until stopped."""
    from cyclegate.workers.server import Worker

    worker = Worker(tell)
    try:
        worker.serve()
    except (KeyboardInterrupt, SystemExit):
        document = {"format": FORMAT, "worker": worker.name, "jobs": worker.jobs}
        show(as_json, document, f"The worker has stopped, after {counted(worker.jobs, 'job')}.")
