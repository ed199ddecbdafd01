"""Asks the question on its command line."""

import sys
from datetime import date
from typing import assert_never

from contracts import ResearchRequest, ResearchReturn

from dropgate import Answered, Asker, Cancelled, Refused, Run, TimedOut


def ask(question: str) -> ResearchReturn:
    request = ResearchRequest(question=question, allowed_sources=["archive"], as_of=date.today())
    with Asker(ResearchRequest, Run("planner")) as asker:
        match asker.ask(request).wait(60):
            case Answered(reply):
                return reply.body
            case Refused(violations):
                sys.exit(f"refused: {violations[0].message}")
            case TimedOut(outcome):
                sys.exit(f"no answer yet; the request is {outcome}")
            case Cancelled():
                sys.exit("cancelled")


answer = ask(sys.argv[1])
match answer.status:
    case "complete":
        print(*(f"found: {finding.claim}" for finding in answer.findings), sep="\n")
    case "blocked":
        print(*(f"still open: {question}" for question in answer.unanswered), sep="\n")
    case other:
        assert_never(other)
