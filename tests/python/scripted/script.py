"""What a scripted model answers. Importing this makes any use of the network from Python an error."""

import sys

WRONG = {"text": "A five-year lease.", "confidence": 90, "sources": ["lease.pdf"]}
MENDED = {**WRONG, "confidence": 0.9}


def _forbid_network(event: str, _arguments: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(f"forbidden: {event}", file=sys.stderr)
        raise RuntimeError(event)


sys.addaudithook(_forbid_network)
