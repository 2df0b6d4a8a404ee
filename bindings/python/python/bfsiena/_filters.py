"""Filters on their way to a broker, and what has become of them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ._errors import FilterError, FiltersRejectedError
from ._native import Filter

log = logging.getLogger("bfsiena")

Filters: TypeAlias = str | Filter | Mapping[int, str | Filter]
# The brokers that did not answer, and the filters that the broker did not take, with its reasons.
Outcome: TypeAlias = tuple[list[str], list[tuple[int, str]]]


@dataclass(frozen=True, kw_only=True)
class Ready:
    """The outcome of subscribing, or of changing filters. Anything in it is also logged."""

    unanswered: list[str]
    """The brokers that did not answer in time. What is published there comes when they do."""
    rejected: dict[int, str]
    """With `partial`: the filters of a set that were not taken, by id, with the reasons."""


class ParsedSet:
    """The filters of one call. Unless it is `partial`, any that is not taken is an error."""

    def __init__(self, filters: Mapping[int, str | Filter], partial: bool) -> None:
        if not isinstance(filters, Mapping):
            raise TypeError(f"filters come in a dict by id, not in a {type(filters).__name__}")
        self.filters: list[tuple[int, Filter]] = []
        self._unparsed: list[tuple[int, str]] = []
        self._is_partial = partial
        for number, filter in filters.items():
            try:
                self.filters.append((filter_id(number), parse(filter)))
            except FilterError as error:
                if not partial:
                    raise FilterError(f"filter {number}: {error}") from None
                self._unparsed.append((number, str(error)))

    def judge(self, outcome: Outcome, consequence: str) -> Ready:
        unanswered, rejected = outcome
        if rejected and not self._is_partial:
            number, reason = rejected[0]
            count = f"{len(rejected)} of {len(self.filters)} filters were rejected"
            text = f"{count}, and {consequence}; filter {number}: {reason}"
            raise FiltersRejectedError(text, dict(rejected))
        return report((unanswered, sorted(rejected + self._unparsed)))


def parse(filter: str | Filter) -> Filter:
    return filter if isinstance(filter, Filter) else Filter(filter)


def parse_any(filters: Filters, partial: bool) -> Filter | ParsedSet:
    if isinstance(filters, Mapping):
        return ParsedSet(filters, partial)
    if partial:
        raise ValueError("partial needs a dict of filters by id")
    return parse(filters)


def filter_id(number: int) -> int:
    if not isinstance(number, int):
        raise TypeError(f"a filter's id is an int, not {number!r}")
    if not 0 <= number < 2**64:
        raise ValueError(f"a filter's id is from 0 to 2**64 - 1, not {number}")
    return number


def report(outcome: Outcome) -> Ready:
    unanswered, rejected = outcome
    if unanswered:
        log.warning("unanswered: events from %s are delayed", ", ".join(unanswered))
    if rejected:
        log.warning("%d filters were rejected; filter %d: %s", len(rejected), *rejected[0])
    return Ready(unanswered=unanswered, rejected=dict(rejected))
