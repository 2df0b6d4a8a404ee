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
        consequence = "the others are in the durable set" if is_durable else "nothing is subscribed"
        try:
            self.ready = filters.judge(native.ready(), consequence)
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

    def reject(
        self, message: Message, *, after: float | None = None, reason: str | None = None
    ) -> None:
        """In a durable subscription: the job has failed. Later jobs of its key wait for it.

        It comes again `after` so many seconds, or by default after a growing pause. If it becomes
        a dead letter instead, that has the `reason`.
        """
        self._as_durable().reject(message, after, reason)

    def extend(self, message: Message) -> bool:
        """In a durable subscription: starts the job's `ack_deadline` again.

        False means that this member is known to have lost the job, so another may be doing it.
        """
        return self._as_durable().extend(message)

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
