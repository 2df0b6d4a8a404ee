"""The example's worker, which records its jobs: `recording_worker.py BROKERS NAME`."""

import json
import sys
import threading
import time

import worker


def send(job):
    hangs = job.event.get("hangs") and job.attempt == 1
    record = {"n": job.event["n"], "users": job.filters, "attempt": job.attempt}
    record |= {"time": time.time(), "is_sent": "title" in job.event and not hangs}
    print(json.dumps(record), flush=True)
    if hangs:
        threading.Event().wait()
    if "title" not in job.event:
        worker.notify(job)
    # A real call takes time, and so a kill is likely to find a job in hand.
    time.sleep(0.01)


worker.work(sys.argv[1], sys.argv[2], send)
