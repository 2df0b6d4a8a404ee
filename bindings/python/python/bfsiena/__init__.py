"""Publish and subscribe on a bfsiena network."""

import os

from . import _native, notices
from ._asyncio import AsyncClient, AsyncSubscription
from ._blocking import Client, Subscription
from ._broker import Broker
from ._durable import AsyncDurable, DeadLetter, Durable
from ._errors import (
    ClosedError,
    DeniedError,
    DisconnectedError,
    Error,
    FilterError,
    FiltersRejectedError,
    GapError,
    NoRespondersError,
)
from ._filters import Ready
from ._native import Filter, Message

__all__ = [
    "AsyncClient",
    "AsyncDurable",
    "AsyncSubscription",
    "Broker",
    "Client",
    "ClosedError",
    "DeadLetter",
    "DeniedError",
    "DisconnectedError",
    "Durable",
    "Error",
    "Filter",
    "FilterError",
    "FiltersRejectedError",
    "GapError",
    "Message",
    "NoRespondersError",
    "Ready",
    "Subscription",
    "notices",
]

# Tracebacks and pickles then use the names that stay.
for _name in __all__:
    if getattr(globals()[_name], "__module__", "").startswith("bfsiena._"):
        globals()[_name].__module__ = __name__

os.register_at_fork(after_in_child=_native.after_fork)
