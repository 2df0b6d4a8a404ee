"""Programs that a test starts, stops and starts again."""

import json
import os
import re
import subprocess
import threading
import time

PATIENCE_SECONDS = 40


def until(condition, what):
    """Returns the first true result."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Program:
    """It says `ready` on stderr, which is kept in a file, and prints JSON Lines."""

    def __init__(self, name, command, folder, **environment):
        self.name = name
        self.command = command
        self.records = []
        self._log = folder / f"{name}.log"
        self._environment = os.environ | environment
        self._process = None

    @property
    def said(self):
        return self._log.read_text()

    def start(self):
        """Returns the line in which it says that it is ready."""
        with self._log.open("a") as log:
            before = len(self.said)
            self._process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=log, env=self._environment
            )
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout])
        self._reader.start()

        def ready():
            assert self._process.poll() is None, self.said
            return re.search(r"^(ready.*)\n", self.said[before:], re.MULTILINE)

        return until(ready, f"{self.name} to be ready")[1]

    def stop(self, signal):
        """Returns its exit status."""
        if self._process is None:
            return None
        self._process.send_signal(signal)
        status = self._process.wait(PATIENCE_SECONDS)
        self._reader.join()
        return status

    def _read(self, output):
        with output:
            for line in output:
                # A kill can cut the last line short.
                if line.endswith(b"\n"):
                    self.records.append(json.loads(line))
