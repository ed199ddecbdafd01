"""Generated JSON Schemas and .avsc files, and the OpenAPI document, each read by its own ecosystem's tool."""

import io
import json
import urllib.error
import urllib.request

import fastavro
import pytest
from harness import GOLDEN, REFERENCE, SAMPLES, TRIAL, dropgate
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from test_models import written_bodies

from dropgate.testing import Pipeline


def generated(language, contracts, folder):
    dropgate("schemas", "gen", language, "--contracts", contracts, "--out", folder)
    return {
        path.name.removesuffix(".schema.json").removesuffix(".avsc"): json.loads(path.read_text())
        for path in folder.iterdir()
    }


def test_a_json_schema_is_the_body_alone_with_the_rules_in_its_descriptions(tmp_path):
    schemas = generated("json-schema", REFERENCE, tmp_path)
    assert sorted(schemas) == ["research_request.v1", "research_return.v1", "result_artifact.v1", "step_drop.v1"]
    Draft202012Validator.check_schema(schema := schemas["step_drop.v1"])
    is_valid = Draft202012Validator(schema).is_valid
    for golden in GOLDEN:
        body = {name: value for name, value in golden["drop"].items() if name != "stamp"}
        untagged = {name: value for name, value in body["payload"].items() if name != "kind"}
        assert [is_valid(body), is_valid(golden["drop"]), is_valid({**body, "payload": untagged})] == [
            True,
            False,
            False,
        ]
    carve = schema["properties"]["payload"]["anyOf"][0]
    assert (
        carve["description"]
        == "A bundle split into its member documents.\n\nRules:\n- the family manifest must count every member"
    )


def test_a_json_schema_takes_every_branch_and_no_ambiguous_value(tmp_path):
    validators = {
        name: Draft202012Validator(schema) for name, schema in generated("json-schema", TRIAL, tmp_path).items()
    }
    for sample in SAMPLES:
        validators[sample["contract"]].validate(sample["body"])
    for name, body in written_bodies():
        validators[name].validate(body)
    assert not validators["unions.v1"].is_valid({"twins": {"amount": 1}})


def test_a_generated_avsc_is_all_that_a_stock_serializer_needs(tmp_path):
    schema = fastavro.parse_schema(generated("avsc", REFERENCE, tmp_path)["step_drop.v1"])
    for golden in GOLDEN:
        assert (
            fastavro.schemaless_reader(io.BytesIO(bytes.fromhex(golden["hex"])), schema)["payload"]
            == golden["drop"]["payload"]
        )


@pytest.mark.parametrize("contracts", [REFERENCE, TRIAL], ids=["reference", "trial"])
def test_the_openapi_document_is_valid_and_describes_the_real_answers(contracts):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(url, body):
        try:
            return direct.open(
                urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
            )
        except urllib.error.HTTPError as answer:
            return answer

    name, good = ("step_drop.v1", GOLDEN[0]["drop"]) if contracts == REFERENCE else ("unions.v1", SAMPLES[5]["body"])
    with Pipeline(contracts=contracts) as pipeline:
        validate(document := json.load(direct.open(f"{pipeline.url}/v1/openapi.json")))
        answers = [
            post(f"{pipeline.url}/v1/drops/{name}{query}", body)
            for query, body in [("", good), ("", {}), ("?wait=0s", good)]
        ]
        for answer in answers:
            assert str(answer.status) in document["paths"][f"/v1/drops/{name}"]["post"]["responses"]
            Draft202012Validator({**document, "$ref": "#/components/schemas/Outcome"}).validate(json.load(answer))
    assert [answer.status for answer in answers[:2]] == [200, 422]
    Draft202012Validator({**document, "$ref": f"#/components/schemas/{name}"}).validate(good)
