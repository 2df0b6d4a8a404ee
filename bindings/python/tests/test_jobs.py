"""Work queues, durable sets and ids, in both kinds of client."""

import asyncio

import pytest
from processes import until

from bfsiena import AsyncClient, Broker, Client, DeadLetter, Error


def test_a_job_that_keeps_failing_is_a_dead_letter_that_can_be_sent_again(client):
    dead = client.subscribe("$topic = '$dead/jobs'")
    jobs = client.subscribe(
        {7: "n > 0 AND $topic = 't'"}, durable="jobs", max_failures=2, retry_after=3600
    )
    client.publish({"n": 1}, topic="t")
    for attempt in (1, 2):
        job = jobs.receive()
        assert job.attempt == attempt
        jobs.reject(job, after=0.001, reason="no paper")
    assert dead.receive().reason == "no paper"
    durable = client.durable("jobs")
    letter = DeadLetter(event={"n": 1}, topic="t", filters=[7], reason="no paper", attempts=2)
    assert until(durable.dead_letters, "the dead letter") == [letter]
    assert durable.resend() == 1
    assert jobs.receive().attempt == 1
    assert (durable.discard(), durable.delete(), durable.delete()) == (0, True, False)
    with pytest.raises(Error, match="`jobs`"):
        durable.dead_letters()


def test_a_missed_deadline_gives_the_job_to_another_member(client):
    slow = client.subscribe("TRUE", durable="jobs", ack_deadline=1)
    other = client.subscribe("TRUE", durable="jobs")
    client.publish({"n": 1})
    lost = slow.receive()
    job = other.receive()
    assert (job.attempt, other.extend(job), slow.extend(lost)) == (2, True, False)


def test_prefetch_bounds_what_a_member_holds(client):
    jobs = client.subscribe("TRUE", durable="jobs", prefetch=1)
    client.publish({"n": 1})
    client.publish({"n": 2})
    first = jobs.receive()
    with pytest.raises(TimeoutError):
        jobs.receive(timeout=0.2)
    jobs.acknowledge(first)
    assert jobs.receive().event == {"n": 2}


def test_later_jobs_of_a_key_wait_for_a_rejected_one(client):
    jobs = client.subscribe("TRUE", durable="jobs", key="k", retry_after=0.01)
    for n in range(300):
        client.publish({"k": 1, "n": n})
    done = []
    while len(done) < 300:
        job = jobs.receive()
        if job.event["n"] % 100 == 50 and job.attempt == 1:
            jobs.reject(job)
        else:
            done.append(job.event["n"])
            jobs.acknowledge(job)
    assert done == list(range(300))


def test_a_durable_set_outlives_its_members_and_its_broker(tmp_path):
    with Broker(data=tmp_path) as broker, Client.connect(broker.address) as client:
        client.subscribe({1: "n = 1", 2: "n = 2"}, durable="rules").close()
        rules = client.subscribe({3: "n = 3"}, durable="rules")
        rules.add({1: "n > 0"})
        rules.remove([2])
    with Broker(data=tmp_path) as broker, Client.connect(broker.address) as client:
        assert client.durable("rules").filters() == {1: "n > 0", 3: "n = 3"}
        client.publish({"n": 3})
        assert client.subscribe({}, durable="rules").receive().filters == [1, 3]
        assert client.subscribe({4: "n = 4"}, durable="rules", replace=True).filters() == {
            4: "n = 4"
        }


def test_an_event_whose_id_has_been_published_is_dropped(client):
    events = client.subscribe("TRUE")
    for id in "aab":
        client.publish({}, id=id)
    assert [events.receive().id for _ in range(2)] == ["a", "b"]
    with pytest.raises(ValueError, match="id"):
        client.publish({}, id="")


@pytest.mark.parametrize("name", ["prefetch", "ack_deadline", "retry_after"])
def test_an_option_for_jobs_needs_a_durable_subscription(client, name):
    with pytest.raises(ValueError, match=f"{name} needs durable"):
        client.subscribe("TRUE", **{name: 1})


def test_asyncio_has_the_same(broker):
    async def main():
        async with await AsyncClient.connect(broker.address) as client:
            jobs = await client.subscribe({7: "n > 0"}, durable="jobs", max_failures=1, prefetch=1)
            durable = client.durable("jobs")
            assert await jobs.filters() == await durable.filters() == {7: "n > 0"}
            await client.publish({"n": 1}, id="a")
            for settle in (durable.resend, durable.discard):
                job = await jobs.receive()
                assert job.event == {"n": 1}
                jobs.reject(job, reason="no paper")
                await jobs.sync()
                while not (letters := await durable.dead_letters()):
                    pass
                assert [letter.reason for letter in letters] == ["no paper"]
                assert await settle() == 1
            assert await client.delete_durable("jobs")

    asyncio.run(main())
