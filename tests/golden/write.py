"""Prints step_drop.jsonl: one drop of each step kind in the JSON form, and the bytes that fastavro writes for it."""

import io
import json
from datetime import datetime
from pathlib import Path

import fastavro

CONTRACTS = Path(__file__).parents[2] / "schemas" / "contracts"

PAYLOADS = [
    {
        "kind": "carve",
        "members": [
            {"number": 1, "title": "Lease", "first_page": 1, "last_page": 64},
            {"number": 2, "title": "Anhang Straße", "first_page": 65, "last_page": 8200},
        ],
        "family": {"family_id": "bundle-9", "member_count": 2},
    },
    {"kind": "classify", "label": "lease", "confidence": 0.875, "scores": {"lease": 0.875, "deed": 0.1, "annex": 1.0}},
    {"kind": "card", "summary": "A five-year lease 契約 🏠", "card": {"term": "5y", "party": 'The "Tenant"\n', "": ""}},
    {
        "kind": "segment",
        "segmentation": [
            {"start": -1, "end": 0, "label": "head", "text": ""},
            {"start": 2**31, "end": 2**53 - 1, "label": "body", "text": "término " * 20},
        ],
    },
]

named = {}
fastavro.parse_schema(json.loads((CONTRACTS / "types" / "stamp.v1.avsc").read_text()), named)
schema = fastavro.parse_schema(json.loads((CONTRACTS / "step_drop.v1.avsc").read_text()), named)

for number, payload in enumerate(PAYLOADS):
    stamp = {
        "drop_id": f"0b8f6c1e-6d0a-4c57-9a43-2f1f7f0e9d1{number}",
        "run_id": "run-7",
        "agent": "registrar",
        "attempt": number + 1,
        "document_id": "doc-1" if number % 2 else None,
        "produced_at": "2026-01-31T14:30:00.250Z",
        "baggage": {"trace": "t-1", "tenant": "acme"} if number else {},
    }
    drop = {"stamp": stamp, "document_id": "doc-1", "payload": payload}
    written = io.BytesIO()
    timed = {**stamp, "produced_at": datetime.fromisoformat(stamp["produced_at"])}
    fastavro.schemaless_writer(written, schema, {**drop, "stamp": timed}, strict=True)
    print(json.dumps({"drop": drop, "hex": written.getvalue().hex()}, ensure_ascii=False))
