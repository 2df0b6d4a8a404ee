"""Sets of filters, in both kinds of client."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from bfsiena import AsyncClient, Client, FilterError, FiltersRejectedError


def rules(ids):
    return {number: f"n = {number}" for number in ids}


def test_a_large_set_is_changed_in_bulk(client):
    alerts = client.subscribe(rules(range(20_000)))
    alerts.add(rules(range(20_000, 30_000)) | {0: "n = -1"})
    alerts.remove(range(1, 10_000))
    for n in [0, 9_999, 10_000, 29_999, -1]:
        client.publish({"n": n})
    assert [alerts.receive().filters for _ in range(3)] == [[10_000], [29_999], [0]]


def test_a_set_over_the_limit_is_an_error_and_leaves_nothing(limited):
    with Client.connect(limited) as client:
        with pytest.raises(
            FiltersRejectedError, match=r"19000 of 20000 .* limit of 1000"
        ) as raised:
            client.subscribe(rules(range(20_000)))
        assert list(raised.value.rejected) == list(range(1_000, 20_000))
        assert pickle.loads(pickle.dumps(raised.value)).rejected == raised.value.rejected
        assert client.subscribe(rules(range(1_000))).ready.rejected == {}


def test_an_addition_over_the_limit_is_an_error_and_the_others_stay(limited):
    with Client.connect(limited) as client:
        alerts = client.subscribe(rules(range(999)))
        with pytest.raises(FiltersRejectedError, match="the others were added") as raised:
            alerts.add(rules([5_000, 5_001]))
        assert list(raised.value.rejected) == [5_001]
        client.publish({"n": 5_001})
        client.publish({"n": 5_000})
        assert alerts.receive().filters == [5_000]


def test_a_partial_result_lists_what_was_not_taken(limited):
    with Client.connect(limited) as client:
        alerts = client.subscribe(rules(range(20_000)), partial=True)
        assert len(alerts.ready.rejected) == 19_000
        change = {0: "n = -1", 1: "n =", 5_000: "n = -1"}
        with pytest.raises(FilterError, match="filter 1"):
            alerts.add(change)
        assert list(alerts.add(change, partial=True).rejected) == [1, 5_000]
        client.publish({"n": -1})
        assert alerts.receive().filters == [0]
        with pytest.raises(ValueError, match="partial needs"):
            client.subscribe("TRUE", partial=True)


def test_changes_from_several_threads_each_get_their_own_rejections(limited):
    with Client.connect(limited) as client, ThreadPoolExecutor(8) as pool:
        alerts = client.subscribe(rules(range(1_000)))
        ids = range(1_000, 1_200)
        outcomes = pool.map(lambda number: alerts.add(rules([number]), partial=True), ids)
        assert [list(outcome.rejected) for outcome in outcomes] == [[number] for number in ids]


def test_asyncio_has_the_same_errors_and_partial_results(limited):
    async def main():
        async with await AsyncClient.connect(limited) as client:
            with pytest.raises(FiltersRejectedError):
                await client.subscribe(rules(range(20_000)))
            alerts = await client.subscribe(rules(range(20_000)), partial=True)
            assert len(alerts.ready.rejected) == 19_000
            with pytest.raises(FiltersRejectedError):
                await alerts.add(rules([5_000]))
            ids = range(5_000, 5_050)
            outcomes = await asyncio.gather(*(alerts.add(rules([n]), partial=True) for n in ids))
            assert [list(outcome.rejected) for outcome in outcomes] == [[n] for n in ids]

    asyncio.run(main())
