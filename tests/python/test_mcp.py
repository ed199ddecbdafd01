"""MCP through the official client: at a gate's `/mcp`, and from `dropgate mcp`."""

import asyncio
import contextlib
import json
import signal
import subprocess
import urllib.error
import urllib.parse
import urllib.request
import uuid

import pytest
from harness import BROKERS, BUILT, DIRECT, PATIENCE, Site, dropgate, eventually, free_port, get, json_lines
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth

PRODUCER, OPERATOR = "the-producers-token", "the-operators-token"
OPERATOR_TOOLS = {"summarize_dead_letters", "list_dead_letters", "show_dead_letter", "trace", "health"}
MAX_BODY_BYTES = 1 << 20
SECRET = "4111-1111"
PAYMENT = {
    "type": "record",
    "name": "Payment",
    "imports": ["types/stamp.v1.avsc"],
    "fields": [
        {"name": "stamp", "type": "fleet.Stamp"},
        {"name": "account", "type": "long"},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
        {"name": "cards", "type": {"type": "map", "values": "string"}, "sensitive": True},
    ],
    "rules": [{"name": "has_account", "check": "this.account > 0", "message": "a payment needs an account"}],
}
GOOD = {"account": 2**63 - 1, "amount": "1234567890123456789012345678.90", "cards": {SECRET: SECRET}}
BAD = {**GOOD, "account": -(2**63) + 1}
HELLO = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
}


def write_payment(site, version=1, **changes):
    (site.folder / "contracts" / f"payment.v{version}.avsc").write_text(json.dumps({**PAYMENT, **changes}))
    site.run("schemas", "lock")


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """A site whose gate has both tokens."""
    with Site(tmp_path_factory.mktemp("mcp"), BROKERS) as site:
        write_payment(site)
        http = f"127.0.0.1:{free_port()}'\nmax_body_bytes = {MAX_BODY_BYTES}\n"
        http += f"producer_token = '{PRODUCER}'\noperator_token = '{OPERATOR}'"
        config = site.folder / "dropgate.toml"
        config.write_text(config.read_text().replace("127.0.0.1:0'", http))
        site.running = site.gate()
        site.url = site.running.url
        yield site


def on_stdio(site, *flags, **more):
    arguments = ["mcp", "--config", str(site.folder / "dropgate.toml"), *flags]
    return Client(StdioServerParameters(command=str(BUILT / "dropgate"), args=arguments), **more)


def connect(site, transport, *, operator=False, mode="auto", **options):
    if transport == "stdio":
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return on_stdio(site, *flags, *["--operator"] * operator, mode=mode)
    url = f"{site.url}/mcp?{urllib.parse.urlencode(options)}"
    return Client(url, auth=BearerAuth(OPERATOR if operator else PRODUCER), mode=mode)


async def tools_of(client):
    return {tool.name: tool for tool in (await client.list_tools(cache_mode="bypass")).tools}


async def content(client, tool, arguments, *, is_error=False, **more):
    result = await client.call_tool(tool, arguments, **more)
    assert result.is_error == is_error, result
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def error_text(client, tool, arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result
    return result.content[0].text


def post(url, message, **headers):
    """The status and the text of the answer to one message."""
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream", **headers}
    try:
        answer = DIRECT.open(urllib.request.Request(url, message.encode(), headers))
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()


def raw_call(number, arguments):
    params = f'{{"name": "publish_payment", "arguments": {arguments}}}'
    return f'{{"jsonrpc": "2.0", "method": "tools/call", "params": {params}, "id": {number}}}'


def door_refusals(site):
    lines = get(f"{site.url}/metrics").splitlines()
    return sum(float(line.split()[-1]) for line in lines if "door_refusals_total{" in line and "payment" in line)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_model_mends_a_refusal_and_its_drop_arrives_once_without_loss(gated, transport, mode, tmp_path):
    run, refusals = uuid.uuid4().hex, door_refusals(gated)
    dropgate("schemas", "gen", "json-schema", "--contracts", gated.folder / "contracts", "--out", tmp_path)

    async def session():
        async with connect(gated, transport, mode=mode, agent="payer", run_id=run) as client:
            tools = await tools_of(client)
            contracts = ["payment", "research_request", "research_return", "result_artifact", "step_drop"]
            assert list(tools) == [f"publish_{name}" for name in contracts] + ["wait_for_outcome"]
            generated = json.loads((tmp_path / "payment.v1.schema.json").read_text())
            assert tools["publish_payment"].input_schema["properties"] == generated["properties"]
            assert "a payment needs an account" in tools["publish_payment"].description
            with pytest.raises(MCPError, match="there is no tool `health`"):
                await client.call_tool("health", {})

            refused = await content(client, "publish_payment", BAD, is_error=True)
            assert (refused["outcome"], refused["violations"][0]["rule"]) == ("refused", "has_account")
            assert SECRET not in await error_text(client, "publish_payment", {**GOOD, "cards": {SECRET: 1}})

            meta = {"dropgate/idempotency_key": "rent", "dropgate/stamp": {"document_id": "lease"}}
            first, again = [await content(client, "publish_payment", GOOD, meta=meta) for _ in range(2)]
            assert (first["outcome"], first["duplicate"], again["duplicate"]) == ("accepted", False, True)
            reused = await content(client, "publish_payment", {**GOOD, "account": 1}, meta=meta, is_error=True)
            assert (reused["by"], reused["violations"][0]["code"]) == ("gate", "key_reused")

    asyncio.run(session())
    [drop] = [line["record"] for line in gated.run("tail", "--run", run, "--reveal")]
    stamp = drop.pop("stamp")
    assert (drop, stamp["agent"], stamp["document_id"]) == (GOOD, "payer", "lease")
    eventually("both refusals are counted", lambda: door_refusals(gated) >= refusals + 2)


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_an_operator_reads_letters_traces_and_health_with_nothing_sensitive(gated, transport):
    run = uuid.uuid4().hex
    letters = "\n".join([json.dumps(BAD)] * 21)
    send = ["send", "--contract", "payment", "--unchecked", "--run-id", run, "--key", SECRET]
    sent = subprocess.run([BUILT / "dropgate", *send], cwd=gated.folder, input=letters, text=True, check=False)
    assert sent.returncode == 1

    async def session():
        async with connect(gated, transport, operator=True) as client:
            tools = await tools_of(client)
            assert all(tools[name].annotations.read_only_hint for name in OPERATOR_TOOLS)
            summary = await content(client, "summarize_dead_letters", {"run": run})
            assert (summary["total"], summary["groups"][0]["rule"]) == (21, "has_account")
            page = await content(client, "list_dead_letters", {"run": run})
            rest = await content(client, "list_dead_letters", {"run": run, "cursor": page["next_cursor"]})
            ids = [letter["id"] for letter in page["letters"] + rest["letters"]]
            assert (len(page["letters"]), len(set(ids))) == (20, 21)
            letter = await content(client, "show_dead_letter", {"id": ids[0]})
            assert (letter["record"]["account"], letter["key"]) == (BAD["account"], "<masked>")
            trace = await content(client, "trace", {"run": run})
            assert {node["id"] for node in trace["nodes"]} == set(ids)
            shown = json.dumps([summary, page, letter, trace])
            assert SECRET not in shown
            assert "no parameter `reveal`" in await error_text(
                client, "show_dead_letter", {"id": ids[0], "reveal": "1"}
            )
            assert (await content(client, "health", {}))["gate"] == "a"

    asyncio.run(session())


def test_the_endpoint_has_the_http_doors_tokens_limit_and_judge(gated):
    url, hello, token = f"{gated.url}/mcp", json.dumps(HELLO), {"authorization": f"Bearer {PRODUCER}"}
    assert post(url, hello, **token)[0] == 200
    assert post(url, hello)[0] == 401
    assert post(f"{url}?operator=true", hello, **token)[0] == 401
    assert post(url, hello, origin="http://elsewhere.example", **token)[0] == 403
    assert post(f"{url}?contract=paymnet", hello, **token)[0] == 404
    assert post(url, raw_call(1, json.dumps({"a": "a" * MAX_BODY_BYTES})), **token)[0] == 413

    repeated = json.dumps(GOOD).replace("{", '{"account": 1, ', 1)
    over_mcp = json.loads(post(url, raw_call(1, repeated), **token)[1])["result"]["structuredContent"]
    status, at_door = post(f"{gated.url}/v1/drops/payment", repeated, **token)
    assert (status, over_mcp["violations"]) == (422, json.loads(at_door)["violations"])
    assert len(post(url, raw_call(1, json.dumps({"a" * 500_000: 1})), **token)[1]) < 10_000
    # The SDK would log this for every request.
    assert "Service started" not in gated.running.log.read_text()


def test_a_pending_drop_is_waited_for_by_its_receipt(gated):
    async def session():
        async with connect(gated, "stdio", wait="0s") as client:
            await content(client, "publish_payment", GOOD)
            gated.running.send_signal(signal.SIGSTOP)
            try:
                answer = await content(client, "publish_payment", GOOD)
            finally:
                gated.running.send_signal(signal.SIGCONT)
            assert (answer["outcome"], answer["retry_safe"]) == ("pending", False)
            async with asyncio.timeout(PATIENCE):
                while answer["outcome"] == "pending":
                    answer = await content(client, "wait_for_outcome", {"receipt": answer["receipt"]})
            assert answer["outcome"] == "accepted"

    asyncio.run(session())


def test_connected_clients_follow_a_new_version_and_a_retirement(site):
    write_payment(site)
    dev = site.start(BUILT / "dropgate", "--output", "json", "dev", stdout=subprocess.PIPE)
    url = json.loads(dev.stdout.readline())["registry_url"].replace("/registry", "/mcp")
    # No token is set here.
    assert post(url, json.dumps(HELLO), host="elsewhere.example")[0] == 403

    async def until_listed(client, names):
        while set(await tools_of(client)) != {*names, "wait_for_outcome"}:
            await asyncio.sleep(0.05)

    async def session():
        messages = asyncio.Queue()
        async with contextlib.AsyncExitStack() as stack, asyncio.timeout(PATIENCE):
            enter = stack.enter_async_context
            assert OPERATOR_TOOLS < set(await tools_of(await enter(Client(f"{url}?operator=true"))))
            http = await enter(Client(f"{url}?contract=payment"))
            stdio = await enter(on_stdio(site, "--contract=payment"))
            await enter(on_stdio(site, "--contract=payment", mode="legacy", message_handler=messages.put))
            changes = await enter(stdio.listen(tools_list_changed=True))
            assert (await content(stdio, "publish_payment", GOOD))["outcome"] == "accepted"

            write_payment(site, 2, fields=[*PAYMENT["fields"], {"name": "memo", "type": "string", "default": ""}])
            await anext(changes)
            assert (await messages.get()).method == "notifications/tools/list_changed"
            for client in [http, stdio]:
                await until_listed(client, ["publish_payment", "publish_payment_v1"])
                assert (await content(client, "publish_payment_v1", GOOD))["outcome"] == "accepted"
            write_payment(site, retired=True)
            for client in [http, stdio]:
                await until_listed(client, ["publish_payment"])
                assert "list the tools again" in await error_text(client, "publish_payment_v1", GOOD)
                assert (await content(client, "publish_payment", {**GOOD, "memo": "a"}))["outcome"] == "accepted"

    asyncio.run(session())


def test_without_kafka_the_tools_are_listed_and_a_call_says_why_it_fails(gated):
    brokers = f"127.0.0.1:{free_port()}"

    async def session():
        async with connect(gated, "stdio", brokers=brokers) as client:
            assert "publish_payment" in await tools_of(client)
            answer = await content(client, "publish_payment", GOOD, is_error=True)
            assert (answer["outcome"], answer["retry_safe"]) == ("unavailable", True)
            assert brokers in answer["cause"]

    asyncio.run(session())


def test_stdio_writes_only_protocol_and_ends_cleanly(gated):
    def start():
        return gated.start(BUILT / "dropgate", "mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    too_large = raw_call(1, json.dumps({"a": "a" * MAX_BODY_BYTES}))
    server = start()
    lines = [json.dumps(HELLO), "not json", too_large, raw_call(2, json.dumps(GOOD))]
    answers = {line.get("id"): line for line in json_lines(server.communicate("\n".join(lines), PATIENCE)[0])}
    assert (server.returncode, set(answers)) == (0, {None, 0, 1, 2})
    assert "http.max_body_bytes" in answers[1]["error"]["message"]
    assert answers[2]["result"]["structuredContent"]["outcome"] == "accepted"

    server = start()
    print(json.dumps(HELLO), file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["id"] == 0
    server.terminate()
    assert server.wait(PATIENCE) == 0
