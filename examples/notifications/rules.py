"""Keeps 20,000 users' wishes in a durable set, and changes them all the while: `rules.py BROKERS`.

It stands for the service behind a settings page, and prints each change once that is on disk.
"""

import contextlib
import json
import random
import sys
import time
from typing import Any

import bfsiena

USERS = 20_000
PRODUCTS = 500
USERS_PER_CHANGE = 20
CHANGE_EVERY_SECONDS = 0.05

Wish = dict[str, Any]


def to_filter(wish: Wish) -> bfsiena.Filter:
    """A user's values are parameters, so none of them can be read as part of the filter."""
    if "words" in wish:
        return bfsiena.Filter("has_words(text, $1)", wish["words"])
    if "below" in wish:
        return bfsiena.Filter("product = $1 AND price < $2", wish["product"], wish["below"])
    return bfsiena.Filter("distance(lat, lon, $1, $2) < $3", *wish["place"], wish["metres"])


def change(rules: bfsiena.Subscription, wishes: dict[int, Wish | None]) -> None:
    """Gives users these wishes, or none. Repeating that does no harm, so it can be retried."""
    began = time.time()
    while True:
        with contextlib.suppress(bfsiena.DisconnectedError):
            rules.add({user: to_filter(wish) for user, wish in wishes.items() if wish})
            rules.remove(user for user, wish in wishes.items() if not wish)
            break
    print(json.dumps({"began": began, "ended": time.time(), "wishes": wishes}), flush=True)


def invent_wish() -> Wish:
    product = random.randrange(PRODUCTS)
    wishes: list[Wish] = [
        {"words": f"model{product}"},
        {"product": product, "below": random.randrange(100)},
        {"place": [55 + product // 25, 10 + product % 25], "metres": 5_000},
    ]
    return random.choice(wishes)


def main(brokers: str) -> None:
    with bfsiena.Client.connect(brokers, name="rules") as client:
        # A member that never reads holds no jobs.
        rules = client.subscribe({}, durable="notifications")
        if not rules.filters():
            change(rules, {user: invent_wish() for user in range(USERS)})
        print("ready", file=sys.stderr)
        while True:
            users = random.sample(range(USERS), USERS_PER_CHANGE)
            change(
                rules, {user: invent_wish() if random.random() < 0.9 else None for user in users}
            )
            time.sleep(CHANGE_EVERY_SECONDS)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with contextlib.suppress(KeyboardInterrupt):
        main(sys.argv[1])
