"""The asyncio client. The blocking one documents what the two have in common."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, Unpack

from . import _client
from ._client import BaseClient, ConnectOptions, SubscribeOptions
from ._durable import AsyncDurable
from ._errors import ClosedError, Error, GapError
from ._filters import Filters, ParsedSet, Ready, filter_id, parse, parse_any, report
from ._loop import run
from ._native import Filter, Message
from ._subscription import BaseSubscription, log_notice
from .notices import Notice

# A task that never has to wait yields after this many calls all the same. Otherwise it would
# starve the others, and could be neither cancelled nor stopped by Ctrl-C.
CALLS_PER_TURN = 256


class AsyncClient(BaseClient):
    """A `Client` for asyncio."""

    _calls = 0

    @classmethod
    async def connect(
        cls,
        brokers: str | Sequence[str] = _client.DEFAULT_BROKER,
        **options: Unpack[ConnectOptions],
    ) -> Self:
        """See `Client.connect`."""
        return cls(await run(_client.connect(brokers, options)))

    async def publish(
        self,
        event: dict[str, Any],
        *,
        topic: str | None = None,
        ttl: float | None = None,
        delete: bool = False,
        id: str | None = None,
    ) -> None:
        """See `Client.publish`. If it is cancelled, the event may or may not be published."""
        if held := self._native.publish(event, topic, ttl, delete, id):
            await run(held)
        self._calls += 1
        if self._calls % CALLS_PER_TURN == 0:
            await asyncio.sleep(0)

    async def flush(self) -> None:
        """See `Client.flush`."""
        await run(self._native.flush())

    async def subscribe(
        self,
        filter: Filters,
        *,
        since: datetime | timedelta | None = None,
        on_gap: Callable[[GapError], object] | None = None,
        partial: bool = False,
        **options: Unpack[SubscribeOptions],
    ) -> "AsyncSubscription":
        """See `Client.subscribe`. `on_gap` is a plain function."""
        if inspect.iscoroutinefunction(on_gap):
            raise TypeError("on_gap is not awaited; catch GapError to handle a gap asynchronously")
        parsed = parse_any(filter, partial)
        subscription = AsyncSubscription(
            await run(self._subscribe(parsed, since, options)),
            on_gap,
            filters=parsed,
            is_durable=options.get("durable") is not None,
        )
        self._subscriptions.add(subscription)
        return subscription

    async def request(
        self, event: dict[str, Any], *, topic: str | None = None, timeout: float = 5.0
    ) -> dict[str, Any]:
        """See `Client.request`."""
        return await run(self._native.request(event, topic, timeout))

    def durable(self, name: str, *, user: str | None = None) -> AsyncDurable:
        """See `Client.durable`."""
        return AsyncDurable(self._native.durable(name, user))

    async def delete_durable(self, name: str) -> bool:
        """See `Client.delete_durable`."""
        return await self.durable(name).delete()

    async def close(self) -> None:
        """See `Client.close`."""
        if closing := self._close():
            await run(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None:
            return await self.close()
        try:
            async with asyncio.timeout(_client.HURRIED_CLOSE_SECONDS):
                await self.close()
        except (Error, TimeoutError) as error:
            _client.log_unflushed(error)


class AsyncSubscription(BaseSubscription):
    """A `Subscription` for asyncio. A read that is cancelled has taken no message and no gap."""

    _calls = 0

    async def receive(self) -> Message:
        """The next message. It raises `ClosedError` after the last."""
        try:
            return await anext(self)
        except StopAsyncIteration:
            raise ClosedError("the subscription has ended") from None

    def with_notices(self) -> AsyncIterator[Message | Notice]:
        """The messages, and the notices in their places."""
        return WithNotices(self)

    async def sync(self) -> None:
        """See `Subscription.sync`."""
        await run(self._as_durable().sync())

    async def add(self, filters: Mapping[int, str | Filter], *, partial: bool = False) -> Ready:
        """See `Subscription.add`."""
        parsed = ParsedSet(filters, partial)
        return parsed.judge(await run(self._as_set().add(parsed.filters)), "the others were added")

    async def remove(self, ids: Iterable[int]) -> Ready:
        """See `Subscription.remove`."""
        return report(await run(self._as_set().remove(list(map(filter_id, ids)))))

    async def replace(self, filter: str | Filter) -> Ready:
        """See `Subscription.replace`."""
        return report(await run(self._native.replace(parse(filter))))

    async def filters(self) -> dict[int, str]:
        """See `Subscription.filters`."""
        return dict(await run(self._native.filters()))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        while not isinstance(item := await self._next(), Message):
            log_notice(item)
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _next(self) -> Message | Notice:
        self._calls += 1
        if self._calls % CALLS_PER_TURN == 0:
            await asyncio.sleep(0)
        while True:
            try:
                item = self._native.take() or await run(self._native.next())
            except GapError as gap:
                if self._on_gap is None:
                    raise
                self._on_gap(gap)
            else:
                if item is None:
                    raise StopAsyncIteration
                return item


class WithNotices:
    """A generator would end for good at the first gap or cancellation."""

    def __init__(self, subscription: AsyncSubscription) -> None:
        self._subscription = subscription

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message | Notice:
        return await self._subscription._next()
