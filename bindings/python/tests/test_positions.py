"""Positions, in both kinds of client."""

import asyncio
import json
from datetime import timedelta
from pathlib import Path

import pytest

from bfsiena import AsyncClient, Broker, Client

FIXTURES = Path(__file__).parents[3] / "tests/cli/fixtures"


def publish(client, numbers):
    for n in numbers:
        client.publish({"n": n})
    client.flush()


def rest(subscription):
    subscription.drain()
    return [message.event["n"] for message in subscription]


@pytest.mark.parametrize("filter", ["n >= 0", {7: "n >= 0"}])
def test_a_position_lies_after_the_last_message_read(client, filter):
    first = client.subscribe(filter, with_position=True)
    publish(client, range(10))
    positions = [first.position]
    for _ in range(10):
        first.receive()
        positions.append(first.position)
    for read, position in enumerate(positions):
        assert rest(client.subscribe(filter, resume=position)) == list(range(read, 10))


def test_a_position_outlives_its_subscription_and_its_broker(tmp_path):
    with Broker(data=tmp_path) as broker, Client.connect(broker.address) as client:
        first = client.subscribe("n >= 0", with_position=True, resume=None)
        publish(client, range(5))
        first.receive()
    stored = json.dumps({"position": first.position})
    with Broker(data=tmp_path) as broker, Client.connect(broker.address) as client:
        position = json.loads(stored)["position"]
        second = client.subscribe("n >= 0", resume=position, since=timedelta(hours=1))
        assert rest(second) == [1, 2, 3, 4]
        assert rest(client.subscribe("n >= 0", resume=second.position)) == []


def test_a_cancelled_read_does_not_move_the_position(broker):
    async def main():
        async with await AsyncClient.connect(broker.address) as client:
            first = await client.subscribe("n >= 0", with_position=True)
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0):
                    await first.receive()
            for n in range(3):
                await client.publish({"n": n})
            await client.flush()
            await first.receive()
            second = await client.subscribe("n >= 0", resume=first.position)
            assert (await second.receive()).event == {"n": 1}

    asyncio.run(main())


@pytest.mark.parametrize("name", ["position-1.txt", "position-1.json"])
def test_the_positions_of_http_and_rust_are_read(client, name):
    subscription = client.subscribe("TRUE", resume=(FIXTURES / name).read_text())
    assert subscription.position == (FIXTURES / "position-1.txt").read_text().strip()


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda c: c.subscribe("TRUE").position, "with_position=True"),
        (lambda c: c.subscribe("TRUE", resume="nonsense"), "no position"),
        (lambda c: c.subscribe("TRUE", resume=""), "no position"),
        (lambda c: c.subscribe("TRUE", with_position=True, group="g"), "have no positions"),
        (lambda c: c.subscribe("TRUE", with_position=True, snapshot=True), "have no positions"),
    ],
)
def test_a_mistake_is_named(client, mistake, text):
    with pytest.raises(ValueError, match=text):
        mistake(client)
