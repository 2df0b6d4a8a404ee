"""Looking after a durable subscription without being one of its members."""

import json
from dataclasses import dataclass
from typing import Any

from . import _native
from ._loop import run


@dataclass(frozen=True, kw_only=True)
class DeadLetter:
    """A job that has failed `max_failures` times."""

    event: dict[str, Any]
    """Its attributes as JSON has them, so bytes are base64 text."""
    topic: str | None
    filters: list[int]
    """The ids of the filters that it matched, if the subscription is a set."""
    reason: str
    """Why its last attempt failed."""
    attempts: int


class Durable:
    """A durable subscription. All but `delete` raise `Error` if no broker within reach has it."""

    def __init__(self, native: _native.Durable) -> None:
        self._native = native

    def filters(self) -> dict[int, str]:
        """The filters of a set. A large one is read in pages, between which it may change."""
        return dict(self._native.filters().wait())

    def dead_letters(self) -> list[DeadLetter]:
        """The dead letters that it keeps, the oldest job first."""
        return [dead_letter(*fields) for fields in self._native.dead_letters().wait()]

    def resend(self) -> int:
        """Puts its dead letters at the end of its backlog as new jobs, and returns how many."""
        return self._native.resend().wait()

    def discard(self) -> int:
        """Forgets its dead letters, and returns how many."""
        return self._native.discard().wait()

    def delete(self) -> bool:
        """Deletes it. False means that no broker within reach knew the name."""
        return self._native.delete().wait()


class AsyncDurable:
    """A `Durable` for asyncio."""

    def __init__(self, native: _native.Durable) -> None:
        self._native = native

    async def filters(self) -> dict[int, str]:
        """See `Durable.filters`."""
        return dict(await run(self._native.filters()))

    async def dead_letters(self) -> list[DeadLetter]:
        """See `Durable.dead_letters`."""
        return [dead_letter(*fields) for fields in await run(self._native.dead_letters())]

    async def resend(self) -> int:
        """See `Durable.resend`."""
        return await run(self._native.resend())

    async def discard(self) -> int:
        """See `Durable.discard`."""
        return await run(self._native.discard())

    async def delete(self) -> bool:
        """See `Durable.delete`."""
        return await run(self._native.delete())


def dead_letter(
    event: str, topic: str | None, filters: list[int], reason: str, attempts: int
) -> DeadLetter:
    return DeadLetter(
        event=json.loads(event), topic=topic, filters=filters, reason=reason, attempts=attempts
    )
