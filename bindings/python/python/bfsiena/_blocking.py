"""The blocking client."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, Unpack

from . import _client
from ._client import BaseClient, ConnectOptions, SubscribeOptions
from ._durable import Durable
from ._errors import ClosedError, Error, GapError
from ._filters import Filters, ParsedSet, Ready, filter_id, parse, parse_any, report
from ._native import Filter, Message
from ._subscription import BaseSubscription, log_notice
from .notices import Notice


class Client(BaseClient):
    """A connection to a network, which threads may share. It counts as one publisher.

    If the connection is lost, the client tries each of its brokers until one answers, resumes its
    subscriptions where they were, and sends again what was not confirmed.
    """

    @classmethod
    def connect(
        cls,
        brokers: str | Sequence[str] = _client.DEFAULT_BROKER,
        **options: Unpack[ConnectOptions],
    ) -> Self:
        """Connects to the first of the brokers that answers, and fails if none does.

        - `token`, or `user` and `password`: who the client is.
        - `ca`, `cert`, `key_file`: PEM files, for `tls://` and `quic://`.
        - `name`: what brokers call it in their logs and status.
        - `reconnect_for`: the seconds without a broker after which it gives up. By default, never.
        """
        return cls(_client.connect(brokers, options).wait())

    def publish(
        self,
        event: dict[str, Any],
        *,
        topic: str | None = None,
        ttl: float | None = None,
        delete: bool = False,
        id: str | None = None,
    ) -> None:
        """Sends an event on its way. It waits only while 4 MiB of events are unconfirmed.

        The event leaves snapshots after `ttl` seconds. With `delete`, its key leaves them now.
        It is confirmed and dropped if this user has lately published its `id` at this broker.
        """
        if held := self._native.publish(event, topic, ttl, delete, id):
            held.wait()

    def flush(self) -> None:
        """Waits until the broker has confirmed every event published so far."""
        self._native.flush().wait()

    def subscribe(
        self,
        filter: Filters,
        *,
        since: datetime | timedelta | None = None,
        on_gap: Callable[[GapError], object] | None = None,
        partial: bool = False,
        **options: Unpack[SubscribeOptions],
    ) -> "Subscription":
        """Subscribes to a filter, or to a set of them by id. What is published afterwards arrives.

        - `since`: starts with the events from this time on, or from this long ago.
        - `with_position`: keeps track of what has been read, in the subscription's `position`.
        - `resume`: goes on after such a position, whatever `since` says, and keeps track too.
        - `partial`: begins without those filters of a set that are not taken, and lists them in
          `ready.rejected`. Otherwise they are an error, and nothing is subscribed; a durable set
          keeps the others.
        - `snapshot`: starts with the latest event of each key.
        - `group`: shares the events with the subscriptions of this name, in turn or by `key`.
        - `durable`: a group that the broker keeps. Each event comes until it is acknowledged, or
          has failed `max_failures` times. The broker keeps the filters of a set too, and those
          given are added to them.
        - `prefetch`: the most jobs that this member holds, read or not. By default it has about as
          many ahead as it does in half a second.
        - `ack_deadline`: the seconds that it has for a job, from reading it or `extend`: 300.
        - `retry_after`: the seconds before a rejected job comes again: 1, doubling each time.
        - `replace`: gives an existing group or durable subscription this filter and key. A durable
          set loses the filters that are not given.
        - `on_slow`: whether to "wait", "drop", or keep the "latest" event of each `key`, once
          `buffer_bytes` are unread.
        - `on_gap`: is called with each `GapError`, which a read then does not raise.
        """
        parsed = parse_any(filter, partial)
        subscription = Subscription(
            self._subscribe(parsed, since, options).wait(),
            on_gap,
            filters=parsed,
            is_durable=options.get("durable") is not None,
        )
        self._subscriptions.add(subscription)
        return subscription

    def request(
        self, event: dict[str, Any], *, topic: str | None = None, timeout: float = 5.0
    ) -> dict[str, Any]:
        """Publishes an event, and returns the first reply to it."""
        return self._native.request(event, topic, timeout).wait()

    def durable(self, name: str, *, user: str | None = None) -> Durable:
        """A handle for the filters and dead letters of a durable subscription.

        With `user` it is another user's, which takes the rights `status` and `deploy`.
        """
        return Durable(self._native.durable(name, user))

    def delete_durable(self, name: str) -> bool:
        """Deletes a durable subscription. False means that no broker within reach knew the name."""
        return self.durable(name).delete()

    def close(self) -> None:
        """Closes the subscriptions, flushes, and disconnects."""
        if closing := self._close():
            closing.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None:
            self.close()
        elif closing := self._close():
            try:
                closing.wait(_client.HURRIED_CLOSE_SECONDS)
            except (Error, TimeoutError) as error:
                _client.log_unflushed(error)


class Subscription(BaseSubscription):
    """An iterator of messages. Where some may be missing it raises `GapError`, and can go on."""

    def receive(self, timeout: float | None = None) -> Message:
        """The next message. It raises `TimeoutError`, or `ClosedError` after the last."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not isinstance(item := self._next(deadline), Message):
            if item is None:
                raise ClosedError("the subscription has ended")
            log_notice(item)
        return item

    def with_notices(self, timeout: float | None = None) -> Iterator[Message | Notice]:
        """The messages, and the notices in their places. The timeout is for each item."""
        return iter(
            lambda: self._next(None if timeout is None else time.monotonic() + timeout), None
        )

    def sync(self) -> None:
        """Waits until the acknowledgements so far are on disk, however long the broker is away."""
        self._as_durable().sync().wait()

    def add(self, filters: Mapping[int, str | Filter], *, partial: bool = False) -> Ready:
        """Adds filters to a set, each in place of any that has its id.

        If one does not parse, none is added. If the broker rejects some, it keeps the others, and
        this raises `FiltersRejectedError`. With `partial`, both are only listed in the result.
        """
        parsed = ParsedSet(filters, partial)
        return parsed.judge(self._as_set().add(parsed.filters).wait(), "the others were added")

    def remove(self, ids: Iterable[int]) -> Ready:
        """Removes filters from a set."""
        return report(self._as_set().remove(list(map(filter_id, ids))).wait())

    def replace(self, filter: str | Filter) -> Ready:
        """Makes this the only filter, without a gap. In a set it gets the id 0."""
        return report(self._native.replace(parse(filter)).wait())

    def filters(self) -> dict[int, str]:
        """The filters, by id. Those of a durable set are asked of its broker."""
        return dict(self._native.filters().wait())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        while not isinstance(item := self._next(None), Message):
            if item is None:
                raise StopIteration
            log_notice(item)
        return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next(self, deadline: float | None) -> Message | Notice | None:
        while True:
            try:
                return self._native.take() or self._native.next().wait(
                    None if deadline is None else max(deadline - time.monotonic(), 0)
                )
            except GapError as gap:
                if self._on_gap is None:
                    raise
                self._on_gap(gap)
