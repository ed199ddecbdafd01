"""Lets one test drive the blocking classes and the asyncio ones."""

import asyncio
import inspect
import threading
from datetime import date

import pytest
from reference.contracts import Classify, ResearchRequest, StepDrop

import dropgate
from dropgate import aio

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


class Awaited:
    """Runs each coroutine of an asyncio object on the loop, and waits for it."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        found = getattr(self.inner, name)
        if not callable(found):
            return found

        def call(*arguments, **more):
            result = found(*arguments, **more)
            if inspect.iscoroutine(result):
                result = asyncio.run_coroutine_threadsafe(result, LOOP).result()
            return Awaited(result) if type(result).__module__ == aio.__name__ else result

        return call

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *error):
        return self.__getattr__("__aexit__")(*error)


both = pytest.mark.parametrize("api", [dropgate, Awaited(aio)], ids=["blocking", "asyncio"])


def classified(label="lease", confidence=0.5):
    return StepDrop(document_id="doc-1", payload=Classify(kind="classify", label=label, confidence=confidence))


def unjudged(confidence):
    """A drop that may break a rule, since an assignment is not judged."""
    drop = classified()
    drop.payload.confidence = confidence
    return drop


def request(question):
    return ResearchRequest(question=question, allowed_sources=[], as_of=date(2026, 1, 31))
