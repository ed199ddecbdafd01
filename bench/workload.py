"""Seeded step_drop records from an independent Avro writer (fastavro). Every BAD_EVERY-th is refusable.

usage: workload.py SCALE COUNT BAD_EVERY FOLDER

Writes FOLDER/records, as (u32 little-endian length, bare datum)*, and FOLDER/schema.avsc, self-contained.
A scale of 1 gives records of about 220 B, and 16 of about 1.9 KB.
"""

import io
import json
import random
import struct
import sys
import uuid
from pathlib import Path
from typing import Any

import fastavro

CONTRACTS = Path(__file__).resolve().parent.parent / "schemas" / "contracts"
VOCABULARY = "the tenant shall pay rent clause deed schedule annex party notice término Straße 契約 invoice total"
WORDS = VOCABULARY.split()


def self_contained_schema() -> str:
    stamp = (CONTRACTS / "types/stamp.v1.avsc").read_text(encoding="utf-8")
    return (CONTRACTS / "step_drop.v1.avsc").read_text(encoding="utf-8").replace('"fleet.Stamp"', stamp, 1)


def payload(rng: random.Random, kind: str, document: str, scale: int, bad: bool) -> dict[str, Any]:
    def text(words: int) -> str:
        return " ".join(rng.choices(WORDS, k=words))

    if kind == "carve":
        members = [{"number": i, "title": text(4), "first_page": i + 1, "last_page": i + 2} for i in range(3 * scale)]
        return {"members": members, "family": {"family_id": document, "member_count": len(members) + bad}}
    if kind == "classify":
        label, confidence = text(1), rng.random() + bad
        scores = {f"label_{i}": rng.random() for i in range(5 * scale)}
        return {"label": label, "confidence": confidence, "scores": scores}
    if kind == "card":
        card = {f"fact_{i}": text(2) for i in range(3 * scale)}
        return {"summary": text(10 * scale), "card": card | ({"run_id": "x"} if bad else {})}
    length = 0 if bad else 80
    spans = [{"start": i * 90, "end": i * 90 + length, "label": "body", "text": text(9)} for i in range(2 * scale)]
    return {"segmentation": spans}


def drop(rng: random.Random, scale: int, bad: bool) -> dict[str, Any]:
    document = f"doc-{rng.randrange(10**8)}"
    stamp = {
        "drop_id": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        "run_id": f"run-{rng.randrange(10**6)}",
        "agent": rng.choice(["registrar", "reader", "indexer"]),
        "attempt": 1,
        "document_id": document,
        "produced_at": 1_790_000_000_000 + rng.randrange(10**9),
        "baggage": {"tenant": f"t{rng.randrange(50)}"},
    }
    kind = rng.choice(["carve", "classify", "card", "segment"])
    body = {"kind": kind} | payload(rng, kind, document, scale, bad)
    return {"stamp": stamp, "document_id": document, "payload": (f"fleet.{kind.title()}", body)}


def main(scale: int, count: int, bad_every: int, folder: Path) -> None:
    text = self_contained_schema()
    (folder / "schema.avsc").write_text(text, encoding="utf-8")
    rng, schema = random.Random(7), fastavro.parse_schema(json.loads(text))
    with (folder / "records").open("wb") as out:
        for number in range(count):
            datum = io.BytesIO()
            fastavro.schemaless_writer(datum, schema, drop(rng, scale, number % bad_every == bad_every - 1))
            out.write(struct.pack("<I", datum.tell()) + datum.getvalue())


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
