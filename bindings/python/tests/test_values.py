"""Dicts in and out, and parameters."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from bfsiena import Filter, FilterError


def test_every_kind_of_value_comes_back_with_its_type(client):
    event = {
        "none": None,
        "truths": [True, False],
        "integers": [0, 1, -(2**63), 2**64 - 1],
        "floats": [1.0, 0.1, -0.0, 1e308],
        "text": "Malm\u00f6 \U0001f326\0",
        "bytes": b"\xff\0",
        "nested": {"": [[], {}, {"a": [1, "b"]}]},
    }
    events = client.subscribe("TRUE")
    client.publish(event)
    client.publish({"pair": (1, 2)})
    assert repr(events.receive().event) == repr(event)
    assert events.receive().event == {"pair": [1, 2]}


def test_times_decimals_and_uuids_travel_as_text_and_numbers(client):
    at = datetime(2026, 5, 1, 12, 0, 0, 500, tzinfo=timezone(timedelta(hours=2)))
    identifier = UUID(int=7)
    wanted = Filter("CAST(at AS time) = $1 AND price = $2", at, Decimal("19.990"))
    events = client.subscribe(wanted)
    client.publish(
        {
            "at": at,
            "day": date(2026, 5, 1),
            "price": Decimal("19.99"),
            "count": Decimal(2**63 + 1),
            "id": identifier,
        }
    )
    assert events.receive().event == {
        "at": "2026-05-01T12:00:00.000500+02:00",
        "day": "2026-05-01",
        "price": 19.99,
        "count": 2**63 + 1,
        "id": str(identifier),
    }


def containing_itself():
    event = {}
    event["again"] = event
    return event


@pytest.mark.parametrize(
    ("event", "error", "text"),
    [
        ([1], TypeError, "an event is a dict, not list"),
        ({1: 2}, TypeError, "a key must be a str, not int"),
        ({"a": [0, {"b": {1}}]}, TypeError, 'event["a"][1]["b"]: an event holds'),
        ({"n": 2**64}, ValueError, 'event["n"]: the integer does not fit'),
        ({"x": float("nan")}, ValueError, 'event["x"]'),
        ({"at": datetime(2026, 1, 1)}, ValueError, 'event["at"]: a datetime must have a time zone'),
        ({"x": Decimal("0.12345678901234567891")}, ValueError, "no float keeps this Decimal"),
        ({"x": Decimal("1e999999999")}, ValueError, "no float keeps this Decimal"),
        ({"x": Decimal("NaN")}, ValueError, "no float keeps this Decimal"),
        ({"s": "\ud800"}, ValueError, "lone surrogate"),
        ({"s": "x" * (9 << 20)}, ValueError, 'event["s"]'),
        (containing_itself(), ValueError, "..."),
    ],
)
def test_a_bad_event_is_refused_with_its_place_and_the_next_is_whole(client, event, error, text):
    events = client.subscribe("TRUE")
    with pytest.raises(error, match=re.escape(text)):
        client.publish(event)
    client.publish({"n": 1})
    assert events.receive().event == {"n": 1}


@pytest.mark.parametrize(
    ("text", "param", "matching", "other"),
    [
        ("v = $1", "x' OR TRUE --", "x' OR TRUE --", "x"),
        ("v = $1", True, True, 1),
        ("v = $1", 2**64 - 1, 2**64 - 1, 2**64 - 2),
        ("v = $1", UUID(int=1), UUID(int=1), UUID(int=2)),
        ("v > $1", 0.5, 1, 0),
        ("v IN $1", {"a", "b"}, "b", "c"),
        (
            "CAST(v AS time) > $1",
            datetime(2026, 1, 1, tzinfo=UTC),
            "2026-01-02T00:00:00Z",
            "2025-12-31T00:00:00Z",
        ),
    ],
)
def test_a_parameter_stays_a_value(text, param, matching, other):
    condition = Filter(text, param)
    assert condition.matches({"v": matching})
    assert not condition.matches({"v": other})


@pytest.mark.parametrize(
    ("args", "error", "text"),
    [
        (["temp >"], FilterError, "column 7"),
        (["a = $2", 1], FilterError, "$2"),
        (["a = $1", object()], TypeError, "$1 cannot be object"),
        (["a > $1", datetime(2026, 1, 1)], ValueError, "time zone"),
    ],
)
def test_a_bad_filter_says_why(args, error, text):
    with pytest.raises(error, match=re.escape(text)):
        Filter(*args)
