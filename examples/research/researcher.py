"""Answers research requests until it is stopped."""

import re
import sys

from contracts import Evidence, Finding, ResearchRequest, ResearchReturn, Stamp

from dropgate import Accepted, Door, Drop, Reader, Run, Undecodable

ARCHIVE = ["The lease runs for five years.", "The deed names two owners."]


def research(request: Drop[ResearchRequest, Stamp]) -> ResearchReturn:
    words = re.findall(r"\w{4,}", request.body.question)
    quotes = [quote for quote in ARCHIVE if any(word in quote for word in words)]
    return ResearchReturn(
        request_id=request.stamp.drop_id,
        status="complete" if quotes else "blocked",
        findings=[Finding(claim=quote, evidence=[Evidence(source="archive", quote=quote)]) for quote in quotes],
        unanswered=[] if quotes else [request.body.question],
    )


with Reader(ResearchRequest, "researcher") as requests, Door(ResearchReturn, Run("researcher")) as door:
    for request in requests:
        if isinstance(request, Undecodable):
            print(f"passed over: {request.reason}", file=sys.stderr)
            continue
        # The request counts as finished only once its answer is safe.
        outcome = door.publish(research(request)).wait()
        if not isinstance(outcome, Accepted):
            sys.exit(f"the answer is {outcome}")
