"""Tells users of the offers that match their wishes: `worker.py BROKERS NAME`."""

import signal
import sys
import threading
from collections.abc import Callable

import bfsiena


def notify(job: bfsiena.Message) -> None:
    """Stands for a call to a mail or push service. An offer without a title makes it fail."""
    print(f"{job.event['title']}: to the users {job.filters}", flush=True)


def work(brokers: str, name: str, send: Callable[[bfsiena.Message], None]) -> None:
    # A worker that is told to stop finishes its job first, so nobody has to do that again.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    with bfsiena.Client.connect(brokers, name=name) as client:
        # The broker has the rules, so a worker brings none.
        jobs = client.subscribe(
            {},
            durable="notifications",
            ack_deadline=5,
            retry_after=0.2,
            max_failures=5,
            on_gap=lambda gap: print(f"alerts may be missing: {gap}", file=sys.stderr),
        )
        print("ready", file=sys.stderr)
        while not stopping.is_set():
            try:
                job = jobs.receive(timeout=0.5)
            except TimeoutError:
                continue
            try:
                send(job)
            except (KeyError, OSError) as error:
                jobs.reject(job, reason=repr(error))
            else:
                jobs.acknowledge(job)
            # With this, a crash repeats one job at most. Without it, jobs share a write to disk.
            jobs.sync()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    work(sys.argv[1], sys.argv[2], notify)
