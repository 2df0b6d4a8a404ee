"""The part of a subscription that never waits, which both kinds of client share."""

import logging
from collections.abc import Callable

from . import _native
from ._errors import FiltersRejectedError, GapError
from ._filters import ParsedSet, Ready, log, report
from ._native import Filter, Message
from .notices import Notice, Unoffered, Unreachable


class BaseSubscription:
    ready: Ready
    """How subscribing went."""

    def __init__(
        self,
        native: _native.Subscription,
        on_gap: Callable[[GapError], object] | None,
        *,
        filters: Filter | ParsedSet,
        is_durable: bool,
    ) -> None:
        if not (on_gap is None or callable(on_gap)):
            raise TypeError(f"on_gap is a function, not {on_gap!r}")
        self._native = native
        self._is_set = isinstance(filters, ParsedSet)
        self._is_durable = is_durable
        self._on_gap = on_gap
        if not isinstance(filters, ParsedSet):
            self.ready = report(native.ready())
            return
        try:
            self.ready = filters.judge(native.ready(), "nothing is subscribed")
        except FiltersRejectedError:
            # The traceback would keep the subscription, and its filters would count to the limit.
            native.close()
            raise

    @property
    def position(self) -> str:
        """The place after the last item that has been read, as text for `resume`.

        What has arrived and has not been read comes after it. It can be had after `close` too.
        """
        position = self._native.position()
        if position is None:
            raise ValueError("the subscription has no position; subscribe with with_position=True")
        return position

    def acknowledge(self, message: Message) -> None:
        """In a durable subscription: the event should not come again. `sync` makes that certain."""
        self._as_durable().acknowledge(message)

    def reject(self, message: Message) -> None:
        """In a durable subscription: the event has failed. It comes again, or is a dead letter."""
        self._as_durable().reject(message)

    def drain(self) -> None:
        """Makes the subscription end once it has yielded all that brokers have confirmed by now."""
        self._native.drain()

    def close(self) -> None:
        """Unsubscribes, drops what has not been read, and ends every wait for more."""
        self._native.close()

    def _as_durable(self) -> _native.Subscription:
        if not self._is_durable:
            raise ValueError("the subscription is not durable; subscribe with durable=NAME")
        return self._native

    def _as_set(self) -> _native.Subscription:
        if not self._is_set:
            raise ValueError("the subscription has one filter; subscribe with a dict of them by id")
        return self._native


def log_notice(notice: Notice) -> None:
    """For a reader that asked for events alone."""
    is_worrying = isinstance(notice, Unreachable | Unoffered)
    log.log(logging.WARNING if is_worrying else logging.INFO, "%s", notice)
