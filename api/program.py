"""Lists the commands, flags and configuration keys that the binary says it takes."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Where the configuration file has a table, and a file in which that table has an unknown key.
TABLES = {
    "": "unknown = 0",
    "anonymous.": "anonymous.unknown = 0",
    "anonymous.limits.": "anonymous.limits.unknown = 0",
    "limits.": "limits.unknown = 0",
    "peer[].": "peer = [{ unknown = 0 }]",
    "pipeline-allow[].": "pipeline-allow = [{ unknown = 0 }]",
    "snapshot[].": "snapshot = [{ unknown = 0 }]",
    "user[].": "user = [{ unknown = 0 }]",
    "user[].limits.": "user = [{ limits.unknown = 0 }]",
}
# The parser knows these from other tables, and a later check refuses them here.
REFUSED = {f"anonymous.{key}" for key in ["certificate", "name", "password", "token"]}
REFUSED.add("limits.connections")

FLAG = re.compile(r"^  (?:    )?([-<\[].*?)(?:  |$)(.*)")
# Defaults that are worked out are told in words, which may be reworded.
NOTE = re.compile(r"\[(?:possible values: [^]]*|env: \w+=?|default: [^] ]*)\]")


def flags(binary: Path, *command: str) -> Iterator[str]:
    name = " ".join(["bfsiena", *command])
    yield name
    subcommands = []
    for section in run(binary, *command, "-h").stdout.split("\n\n"):
        heading, *lines = section.splitlines() or [""]
        if heading == "Commands:":
            subcommands = [line.split()[0] for line in lines]
        elif heading.endswith(":"):
            # A long help text goes on in lines of its own.
            for entry in re.split(r"\n(?! {7})", "\n".join(lines)):
                found = FLAG.match(re.sub(r"\n +", "  ", entry))
                if found and "--help" not in found[1]:
                    yield " ".join([name, found[1], *NOTE.findall(found[2])])
    for subcommand in sorted(set(subcommands) - {"help"}):
        yield from flags(binary, *command, subcommand)


def config_keys(binary: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "broker.toml")
        for table, text in TABLES.items():
            file.write_text(text, encoding="utf-8")
            refusal = run(binary, "broker", "--check", "--config", str(file), status=2).stderr
            _, expected = refusal.split("unknown field `unknown`, expected ")
            keys = {table + key for key in re.findall(r"`([^`]+)`", expected)}
            yield from sorted(keys - REFUSED)


def run(binary: Path, *args: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    # Help shows the values of variables, so none is passed on.
    ended = subprocess.run([binary, *args], capture_output=True, text=True, env={}, check=False)
    if ended.returncode != status:
        raise SystemExit(f"`bfsiena {' '.join(args)}` gave {ended.returncode}: {ended.stderr}")
    return ended
