"""The exceptions. The native module raises them by name."""

from typing import Self


class Error(Exception):
    """Something that was asked of a client or a broker has failed."""


class FilterError(Error, ValueError):
    """A filter does not parse, or does not fit its parameters."""


class FiltersRejectedError(Error):
    """The broker did not take some filters of a set, as when they are over a limit.

    After `subscribe`, nothing is subscribed. After `add`, and in a durable set, the other filters
    have been added.
    """

    rejected: dict[int, str]
    """The reasons, by id."""

    def __init__(self, text: str, rejected: dict[int, str]) -> None:
        super().__init__(text)
        self.rejected = rejected

    def __reduce__(self) -> tuple[type[Self], tuple[str, dict[int, str]]]:
        # The reasons are not among the arguments, or a `repr` would print them all.
        return type(self), (str(self), self.rejected)


class DisconnectedError(Error, ConnectionError):
    """No broker answers, or the connection was lost and has not come back in time."""


class DeniedError(Error, PermissionError):
    """The credentials are refused, or their user lacks a right."""


class NoRespondersError(Error):
    """A request matches no subscription within reach."""


class ClosedError(Error):
    """The client or subscription is closed, or the subscription has ended."""


class GapError(Exception):
    """Matching events may be missing at this place. Reading again goes on after them.

    It is no `Error`, so that a handler which retries after those does not hide it.
    """

    cause: str
    """Why, such as "evicted", "slow" or "broker-lost"."""
    broker: str | None
    """The broker at which they were published, if it is one and known."""
    missed: int | None
    """How many. If this is unknown, there may have been none."""

    def __init__(self, text: str, cause: str, broker: str | None, missed: int | None) -> None:
        super().__init__(text, cause, broker, missed)
        self.cause, self.broker, self.missed = cause, broker, missed

    def __str__(self) -> str:
        return str(self.args[0])
