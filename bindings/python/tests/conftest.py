import os
import re
import subprocess
from pathlib import Path

import pytest

import bfsiena

BINARY = os.environ.get("BFSIENA_BIN", Path(__file__).parents[3] / "target/debug/bfsiena")


@pytest.fixture
def broker(tmp_path):
    with bfsiena.Broker(data=tmp_path / "data", snapshot_key="id") as broker:
        yield broker


@pytest.fixture
def client(broker):
    with bfsiena.Client.connect(broker.address) as client:
        yield client


@pytest.fixture
def limited(tmp_path):
    """The address of a broker that allows 1,000 filters. An embedded one takes no limits."""
    config = tmp_path / "broker.toml"
    config.write_text("[limits]\nsubscriptions = 1000\n")
    command = [BINARY, "broker", "--listen", "127.0.0.1:0", "--config", config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = (re.search(r"listens on \S*(127\.0\.0\.1:\d+)", line) for line in process.stderr)
            yield next(filter(None, said))[1]
        finally:
            process.kill()
