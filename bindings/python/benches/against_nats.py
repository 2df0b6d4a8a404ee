"""Measures dicts a second from one Python process to another, against nats-py with JSON."""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Coroutine, Iterator
from multiprocessing.connection import Connection
from typing import Any

import nats
from nats.aio.msg import Msg

import bfsiena

TARGET = 3
PATIENCE_SECONDS = 120

# Each takes an address and a count. A subscriber also calls a function when it is ready.
Publish = Callable[[str, int], Coroutine[None, None, None]]
Subscribe = Callable[[str, int, Callable[[], None]], Coroutine[None, None, None]]


def quote(n: int) -> dict[str, Any]:
    """About 100 B as JSON."""
    return {"n": n, "symbol": "ACME", "price": 101.25, "volume": 300, "venue": "XSTO", "firm": True}


def check(event: dict[str, Any], n: int) -> None:
    if event["n"] != n:
        raise SystemExit(f"event {n} was due, and {event} came")


async def publish_blocking(address: str, count: int) -> None:
    with bfsiena.Client.connect(address) as client:
        for n in range(count):
            client.publish(quote(n))


async def subscribe_blocking(address: str, count: int, ready: Callable[[], None]) -> None:
    with bfsiena.Client.connect(address) as client:
        events = client.subscribe("price > 100")
        ready()
        for n, message in zip(range(count), events, strict=False):
            check(message.event, n)


async def publish_asyncio(address: str, count: int) -> None:
    async with await bfsiena.AsyncClient.connect(address) as client:
        for n in range(count):
            await client.publish(quote(n))


async def subscribe_asyncio(address: str, count: int, ready: Callable[[], None]) -> None:
    async with await bfsiena.AsyncClient.connect(address) as client:
        events = await client.subscribe("price > 100")
        ready()
        for n in range(count):
            check((await anext(events)).event, n)


async def publish_nats(address: str, count: int) -> None:
    client = await nats.connect(address)
    for n in range(count):
        await client.publish("quotes", json.dumps(quote(n)).encode())
    await client.drain()


async def subscribe_nats(address: str, count: int, ready: Callable[[], None]) -> None:
    """With a callback, since nats-py's iterator is slower, and with room for every message."""
    done, received = asyncio.Event(), 0

    async def receive(message: Msg) -> None:
        nonlocal received
        check(json.loads(message.data.decode()), received)
        received += 1
        if received == count:
            done.set()

    client = await nats.connect(address)
    await client.subscribe(
        "quotes", cb=receive, pending_msgs_limit=count, pending_bytes_limit=1 << 30
    )
    await client.flush()
    ready()
    await done.wait()
    await client.close()


def run_subscriber(subscribe: Subscribe, address: str, count: int, pipe: Connection) -> None:
    asyncio.run(subscribe(address, count, lambda: pipe.send(None)))
    pipe.send(None)


def rate(publish: Publish, subscribe: Subscribe, address: str, count: int) -> float:
    ours, theirs = multiprocessing.Pipe()
    args = (subscribe, address, count, theirs)
    context = multiprocessing.get_context("spawn")
    context.Process(target=run_subscriber, args=args, daemon=True).start()
    theirs.close()

    def wait() -> None:
        if not ours.poll(PATIENCE_SECONDS):
            raise SystemExit(f"{subscribe.__name__} has not finished")
        ours.recv()

    wait()
    start = time.perf_counter()
    asyncio.run(publish(address, count))
    wait()
    return count / (time.perf_counter() - start)


@contextlib.contextmanager
def serve(*command: str) -> Iterator[str]:
    """Runs a server, and gives the address that it says it listens on."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = (re.search(r"127\.0\.0\.1:[1-9]\d*", line) for line in server.stderr or [])
            yield next(found[0] for found in said if found)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bfsiena", default="bfsiena", help="the binary")
    parser.add_argument("--nats-server", default="nats-server", help="the binary")
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    subprocess.run([args.nats_server, "--version"], check=True)
    with (
        serve(args.bfsiena, "broker", "--listen", "127.0.0.1:0") as broker,
        serve(args.nats_server, "--addr", "127.0.0.1", "--port", "-1") as server,
    ):
        sides: dict[str, tuple[Publish, Subscribe, str]] = {
            "nats-py": (publish_nats, subscribe_nats, f"nats://{server}"),
            "blocking": (publish_blocking, subscribe_blocking, broker),
            "asyncio": (publish_asyncio, subscribe_asyncio, broker),
        }
        rounds = [
            {name: rate(*side, args.events) for name, side in sides.items()}
            for _ in range(args.rounds)
        ]
    medians = {name: statistics.median(rates[name] for rates in rounds) for name in sides}
    for name, median in medians.items():
        low, *_, high = sorted([median, *(rates[name] for rates in rounds)])
        ratio = median / medians["nats-py"]
        verdict = f"{ratio:.1f}x, target {TARGET}: {'met' if ratio >= TARGET else 'missed'}"
        spread = f"{median:,.0f} events/s ({low:,.0f} to {high:,.0f})"
        print(f"{name:9}{spread}", "" if name == "nats-py" else verdict)


if __name__ == "__main__":
    main()
