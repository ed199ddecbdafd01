"""A stage in Quix Streams, exactly once: it decodes each record and encodes it again. It checks no rule.

usage: quix_stage.py BROKERS INPUT_TOPIC OUTPUT_TOPIC GROUP SCHEMA_FILE
"""

import io
import sys

import fastavro
from fastavro.schema import load_schema
from quixstreams import Application  # type: ignore[import-not-found]

brokers, input_topic, output_topic, group, schema_file = sys.argv[1:]
schema = load_schema(schema_file)
PREFIX_BYTES = 5


def transcode(value: bytes) -> bytes:
    record = fastavro.schemaless_reader(io.BytesIO(value[PREFIX_BYTES:]), schema, return_record_name=True)
    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, schema, record)
    return value[:PREFIX_BYTES] + datum.getvalue()


application = Application(
    brokers,
    consumer_group=group,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=0.5,
    loglevel="ERROR",
)
records = application.dataframe(application.topic(input_topic, value_deserializer="bytes"))
records.apply(transcode).to_topic(application.topic(output_topic, value_serializer="bytes"))
application.run()
