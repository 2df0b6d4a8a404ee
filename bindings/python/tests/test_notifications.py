"""The example of notifications, while each of its processes fails in turn."""

import math
import random
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from signal import SIGKILL, SIGTERM
from typing import NamedTuple

import pytest
from conftest import BINARY
from processes import Program, until

import bfsiena

EXAMPLE = Path(__file__).parents[3] / "examples/notifications"
RECORDER = Path(__file__).with_name("recording_worker.py")
# The numbers of the offer that always fails, and of the one at which a worker hangs.
FAILS, HANGS = 10, 20


class Fault(NamedTuple):
    """While it lasts, each of these workers may have one job in hand that is then done again."""

    began: float
    ended: float
    workers: list[Program]


class Feed:
    """Publishes up to 100 offers a second, and notes when each set out."""

    def __init__(self):
        self.offers = []
        self.confirmed = 0
        self.stopping = threading.Event()

    def run(self, brokers):
        with bfsiena.Client.connect(brokers, name="feed") as client:
            while not self.stopping.wait(0.05):
                for _ in range(5):
                    offer = invent_offer(len(self.offers))
                    self.offers.append((time.time(), offer))
                    client.publish(offer, id=f"offer-{offer['n']}")
                client.flush()
                self.confirmed = len(self.offers)

    def await_more(self):
        goal = self.confirmed + 50
        until(lambda: self.confirmed >= goal, "offers to be confirmed")


class Network:
    def __init__(self, folder):
        self.folder = folder
        self.brokers, self.workers, self.programs, self.addresses = [], [], [], []
        self.feed = Feed()
        self.faults = []

    def start(self):
        for name in "ab":
            peers = [word for address in self.addresses for word in ("--peer", address)]
            command = [BINARY, "broker", "--name", name, "--data", self.folder / name, *peers]
            broker = self._add(name, [*command, "--listen", "127.0.0.1:0"])
            self.addresses.append(broker.start().rpartition("://")[2])
            broker.command[-1] = self.addresses[-1]
            self.brokers.append(broker)
        orders = [",".join(self.addresses), ",".join(reversed(self.addresses))]
        self.rules = self._add("rules", [sys.executable, EXAMPLE / "rules.py", orders[0]])
        self.rules.start()
        path = ":".join([str(EXAMPLE), *sys.path])
        for index, name in enumerate(["one", "two", "three"]):
            command = [sys.executable, "-B", RECORDER, orders[index % 2], name]
            self.workers.append(self._add(name, command, PYTHONPATH=path))
            self.workers[-1].start()

    def restart(self, program, signal):
        """Stops a broker or a worker, leaves it down while offers come, and starts it again."""
        began = time.time()
        assert program.stop(signal) == (0 if signal == SIGTERM else -SIGKILL), program.said
        self.feed.await_more()
        if program in self.brokers:
            self.faults.append(Fault(began, time.time(), self.workers))
        elif signal == SIGKILL:
            self.faults.append(Fault(began, time.time(), [program]))
        program.start()
        self.await_work()

    def await_work(self):
        for program in [*self.workers, self.rules]:
            goal = len(program.records) + 10
            until(lambda p=program, n=goal: len(p.records) >= n, f"{program.name} to go on")

    def sent(self):
        """The records of each offer's notifications, the earliest first."""
        by_offer = defaultdict(list)
        records = [(record, worker) for worker in self.workers for record in list(worker.records)]
        for record, worker in sorted(records, key=lambda pair: pair[0]["time"]):
            if record["is_sent"]:
                by_offer[record["n"]].append((record, worker))
        return by_offer

    def _add(self, name, command, **environment):
        self.programs.append(Program(name, command, self.folder, **environment))
        return self.programs[-1]


@pytest.fixture
def network(tmp_path):
    network = Network(tmp_path)
    try:
        network.start()
        yield network
    finally:
        for program in reversed(network.programs):
            program.stop(SIGKILL)


@pytest.mark.timeout(300)
def test_no_alert_is_missed_and_only_jobs_in_hand_are_done_twice(network):
    feed = network.feed
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed.run, network.addresses[::-1])
        try:
            cause_faults(network)
        finally:
            feed.stopping.set()
    feeding.result()
    due = set(range(len(feed.offers))) - {FAILS}
    until(lambda: due <= network.sent().keys(), "every offer to be sent")
    # A change that the kill cuts short is never printed, so it must begin after the last job.
    now = time.time()
    until(lambda: network.rules.records[-1]["ended"] > now, "another change")
    assert network.rules.stop(SIGKILL) == -SIGKILL

    with bfsiena.Client.connect(network.addresses) as client:
        durable = client.durable("notifications")
        [letter] = durable.dead_letters()
        assert (letter.event["n"], letter.attempts) == (FAILS, 5)
        assert letter.reason == "KeyError('title')"
    for worker in network.workers:
        assert worker.stop(SIGTERM) == 0
        assert "may be missing" not in worker.said
    check_alerts(network)
    check_repeats(network)


def cause_faults(network):
    with bfsiena.Client.connect(network.addresses) as client:
        until(client.durable("notifications").dead_letters, "the dead letter")
    [(record, _)] = until(lambda: network.sent()[HANGS], "the job of the worker that hangs")
    assert record["attempt"] == 2
    [hung] = [worker for worker in network.workers if hangs(worker)]
    network.restart(hung, SIGKILL)
    for signal in (SIGTERM, SIGKILL):
        for program in network.brokers + network.workers:
            network.restart(program, signal)


def hangs(worker):
    return any((last["n"], last["attempt"]) == (HANGS, 1) for last in worker.records[-1:])


def check_alerts(network):
    """Compares each job's users with their wishes from its publishing until it was first sent."""
    histories, users_by_key = defaultdict(list), defaultdict(set)
    for change in network.rules.records:
        for user, wish in change["wishes"].items():
            histories[int(user)].append((change["began"], change["ended"], wish))
            users_by_key[wish and wish_key(wish)].add(int(user))
    assert len(histories) == 20_000
    by_changed_rules = 0
    for n, [(first, _), *repeats] in network.sent().items():
        assert all(record["users"] == first["users"] for record, _ in repeats)
        published, offer = network.feed.offers[n]
        users = set(first["users"]).union(*(users_by_key[key] for key in offer_keys(offer)))
        for user in users:
            wishes = wishes_between(histories[user], published, first["time"])
            verdicts = {matches(wish, offer) for wish in wishes}
            assert (user in first["users"]) in verdicts, (offer, user, histories[user], first)
            by_changed_rules += verdicts == {True} and wishes[0] != histories[user][0][2]
    assert by_changed_rules > 100


def check_repeats(network):
    """Each repeat needs a job in hand at a fault, and no hand holds two."""
    hands = [(fault, worker) for fault in network.faults for worker in fault.workers]
    for sendings in network.sent().values():
        for (record, worker), (repeat, _) in pairwise(sendings):
            assert repeat["attempt"] > 1, sendings
            later = (other["time"] for other in worker.records if other["time"] > record["time"])
            let_go = next(later, math.inf)
            excuses = [
                (fault, holder)
                for fault, holder in hands
                if holder is worker and record["time"] <= fault.ended and fault.began <= let_go
            ]
            assert excuses, (sendings, network.faults)
            hands.remove(excuses[0])


def wishes_between(history, start, end):
    """Those that may have been in force at some time. A change takes effect while it is made."""
    replaced = [ended for _, ended, _ in history[1:]] + [math.inf]
    spans = zip(history, replaced, strict=True)
    return [wish for (began, _, wish), gone in spans if began <= end and start <= gone]


def invent_offer(n):
    word, product, place = (random.randrange(500) for _ in range(3))
    offer = {"n": n, "text": f"A used model{word}", "product": product, "price": n % 100}
    offer |= {"lat": 55.01 + place // 25, "lon": 10 + place % 25, "hangs": n == HANGS}
    return offer if n == FAILS else offer | {"title": f"offer {n}"}


def wish_key(wish):
    return tuple(wish["place"]) if "place" in wish else wish.get("words", wish.get("product"))


def offer_keys(offer):
    """An offer is about 1 km from one of the places that users name, and far from the others."""
    return [offer["text"].split()[-1], offer["product"], (round(offer["lat"]), offer["lon"])]


def matches(wish, offer):
    if wish is None:
        return False
    return wish_key(wish) in offer_keys(offer) and offer["price"] < wish.get("below", math.inf)
