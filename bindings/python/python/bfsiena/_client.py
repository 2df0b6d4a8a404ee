"""The options, and the part of a client that never waits, which both kinds share."""

import weakref
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

from . import _native
from ._errors import Error
from ._filters import ParsedSet, log
from ._native import Filter, Message
from ._subscription import BaseSubscription

DEFAULT_BROKER = "127.0.0.1:4050"
EPOCH = datetime.fromtimestamp(0, UTC)
# How long a client that was never closed may hold up the collector or the exit.
LAST_FLUSH_SECONDS = 5.0
# The same for one whose `with` block is left by an exception, such as that of Ctrl-C.
HURRIED_CLOSE_SECONDS = 1.0


class ConnectOptions(TypedDict, total=False):
    token: str | None
    user: str | None
    password: str | None
    ca: str | PathLike[str] | None
    cert: str | PathLike[str] | None
    key_file: str | PathLike[str] | None
    name: str | None
    reconnect_for: float | None


class SubscribeOptions(TypedDict, total=False):
    group: str | None
    durable: str | None
    key: str | None
    max_failures: int | None
    prefetch: int | None
    ack_deadline: float | None
    retry_after: float | None
    replace: bool
    snapshot: bool
    on_slow: Literal["wait", "drop", "latest"]
    buffer_bytes: int | None
    with_position: bool
    resume: str | None


class BaseClient:
    def __init__(self, native: _native.Client) -> None:
        if not isinstance(native, _native.Client):
            raise TypeError(f"a client is made by {type(self).__name__}.connect()")
        self._native = native
        self._subscriptions = weakref.WeakSet[BaseSubscription]()
        self._last_flush = weakref.finalize(self, last_flush, native)

    @property
    def is_connected(self) -> bool:
        """Whether it has a broker just now. Without one it keeps trying, and calls wait."""
        return self._native.is_connected()

    def reply(self, request: Message, event: dict[str, Any]) -> None:
        """Answers a request. The reply reaches its requester and nobody else."""
        self._native.reply(request, event)

    def _subscribe(
        self,
        parsed: Filter | ParsedSet,
        since: datetime | timedelta | None,
        options: SubscribeOptions,
    ) -> "_native.Operation[_native.Subscription]":
        check(options)
        filters = parsed.filters if isinstance(parsed, ParsedSet) else parsed
        return self._native.subscribe(
            filters, since=None if since is None else instant(since), **options
        )

    def _close(self) -> "_native.Operation[object] | None":
        """Begins to close, if that is still to do."""
        if not self._last_flush.detach() or self._native.is_inherited():
            return None
        if not self.is_connected:
            log.warning("closing without a broker: unconfirmed events wait for one")
        # A drain would wait for these to be read.
        for subscription in list(self._subscriptions):
            subscription.close()
        return self._native.drain()


def connect(
    brokers: str | Sequence[str], options: ConnectOptions
) -> "_native.Operation[_native.Client]":
    listed = [brokers] if isinstance(brokers, str) else brokers
    if not all(isinstance(broker, str) for broker in listed):
        raise TypeError(f"a broker's address is text such as {DEFAULT_BROKER!r}, not {brokers!r}")
    return _native.Client.connect(",".join(listed), **options)


def check(options: SubscribeOptions) -> None:
    """Refuses an option that would have no effect."""
    is_shared = options.get("group") is not None or options.get("durable") is not None
    if options.get("key") is not None and not is_shared and options.get("on_slow") != "latest":
        raise ValueError('key needs group, durable or on_slow="latest"')
    for name in ("max_failures", "prefetch", "ack_deadline", "retry_after"):
        if options.get(name) is not None and options.get("durable") is None:
            raise ValueError(f"{name} needs durable")
    if options.get("replace") and not is_shared:
        raise ValueError("replace needs group or durable")
    has_position = options.get("with_position") or options.get("resume") is not None
    if has_position and (is_shared or options.get("snapshot")):
        raise ValueError("groups, durable subscriptions and snapshots have no positions")


def instant(since: datetime | timedelta) -> datetime:
    """No event is older than 1970."""
    now = datetime.now(UTC)
    if isinstance(since, timedelta):
        if since < timedelta(0):
            raise ValueError(f"since is how long ago, so it cannot be {since!r}")
        return now - min(since, now - EPOCH)
    if not isinstance(since, datetime):
        raise TypeError(f"since is a datetime or a timedelta, not {since!r}")
    if since.utcoffset() is None:
        raise ValueError("since needs a time zone, as datetime.now(UTC) has")
    return max(since, EPOCH)


def last_flush(native: _native.Client) -> None:
    """As with a file, what was written is not lost for want of a `close`."""
    if not native.is_inherited():
        try:
            native.flush().wait(LAST_FLUSH_SECONDS)
        except (Error, TimeoutError) as error:
            log_unflushed(error)


def log_unflushed(error: Exception) -> None:
    log.warning("a client has gone, perhaps with events that no broker confirmed: %r", error)
