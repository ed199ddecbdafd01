"""TLS, mutual TLS, SASL and ACLs on real Kafka; credentials and TLS to a registry."""

import contextlib
import http.client
import http.server
import json
import shutil
import ssl
import threading
import urllib.request

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import (
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
)
from confluent_kafka.admin import UserScramCredentialUpsertion as Upsertion
from confluent_kafka.schema_registry import SchemaRegistryClient
from flavours import request
from harness import BUILT, DIRECT, PATIENCE, Server, Site, eventually, free_port, get, json_lines, run, with_kafka_tools
from issuer import CLIENT_ID, CLIENT_SECRET, Issuer
from reference.contracts import ResearchRequest

from dropgate import Accepted, Client, Door, DropgateError, Reader, Run, Stage

GOOD = json.dumps({"document_id": "d", "payload": {"kind": "classify", "label": "lease", "confidence": 0.5}})
BAD = GOOD.replace("0.5", "2")
PRINCIPALS = [
    "--gate",
    "User:gate",
    "--producer",
    "User:agent",
    "--reader",
    "User:CN=the reader",
    "--stage",
    "User:worker",
    "--operator",
    "User:oncall",
]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, subject, more in [
        ("ca", "ca", ["-addext", "keyUsage=keyCertSign"]),
        ("other", "other", []),
        ("server", "server", [*signed, "-addext", "subjectAltName=IP:127.0.0.1"]),
        ("reader", "the reader", signed),
    ]:
        run(
            *make,
            "-subj",
            f"/CN={subject}",
            "-keyout",
            f"{name}.key",
            "-out",
            f"{name}.pem",
            *more,
            cwd=folder,
            check=True,
        )
    (folder / "keystore.pem").write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
    return folder


@pytest.fixture(scope="module")
def roles(pki, tmp_path_factory):
    """The client settings of each role, on a broker that allows nothing without a rule. Each role connects in another way."""
    broker, tls, mutual = Server("kafka", tmp_path_factory.mktemp("secure")), free_port(), free_port()
    plain = (
        'org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="admin-secret" '
        'user_admin="admin-secret" user_agent="agent-secret" user_worker="worker-secret";'
    )
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    broker.properties.write_text(f"""
listeners=CLEAR://{broker.address},CONTROLLER://127.0.0.1:{broker.port + 1},TLS://127.0.0.1:{tls},MUTUAL://127.0.0.1:{mutual}
listener.security.protocol.map=CLEAR:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,TLS:SASL_SSL,MUTUAL:SSL
inter.broker.listener.name=CLEAR
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
sasl.mechanism.controller.protocol=PLAIN
listener.name.clear.plain.sasl.jaas.config={plain}
listener.name.controller.plain.sasl.jaas.config={plain}
listener.name.tls.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.tls.plain.sasl.jaas.config={plain}
listener.name.tls.scram-sha-256.sasl.jaas.config={scram}
listener.name.tls.scram-sha-512.sasl.jaas.config={scram}
listener.name.mutual.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={pki}/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location={pki}/ca.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin
""")
    trust = {"ssl.ca.location": str(pki / "ca.pem")}

    def sasl(user, mechanism):
        login = {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": f"{user}-secret"}
        return {"bootstrap.servers": f"127.0.0.1:{tls}", "security.protocol": "SASL_SSL", **trust, **login}

    settings = {
        "admin": {**sasl("admin", "PLAIN"), "bootstrap.servers": broker.address, "security.protocol": "SASL_PLAINTEXT"},
        "gate": sasl("gate", "SCRAM-SHA-512"),
        "agent": sasl("agent", "PLAIN"),
        "worker": sasl("worker", "PLAIN"),
        "oncall": sasl("oncall", "SCRAM-SHA-256"),
        "reader": {
            "bootstrap.servers": f"127.0.0.1:{mutual}",
            "security.protocol": "SSL",
            "ssl.certificate.location": str(pki / "reader.pem"),
            "ssl.key.location": str(pki / "reader.key"),
            **trust,
        },
    }
    with broker:
        admin = AdminClient(settings["admin"])
        eventually("the broker serves", lambda: admin.list_topics(timeout=PATIENCE).brokers)
        for user, mechanism in [("gate", ScramMechanism.SCRAM_SHA_512), ("oncall", ScramMechanism.SCRAM_SHA_256)]:
            credential = Upsertion(user, ScramCredentialInfo(mechanism, 4096), f"{user}-secret".encode())
            admin.alter_user_scram_credentials([credential])[user].result()
        yield settings


def configure(site, role, settings):
    kafka = "".join(f"'{key}' = '{value}'\n" for key, value in settings.items())
    route = "[[route]]\npartitions = 1\nreplays = 'drops.replays'\n[http]\nlisten = '127.0.0.1:0'\n"
    (site.folder / f"{role}.toml").write_text(f"{route}[kafka]\n{kafka}")
    return ["--config", str(site.folder / f"{role}.toml")]


def doctor(site, *arguments):
    ran = run(BUILT / "dropgate", "--output", "json", "doctor", *arguments, cwd=site.folder)
    failed = [line for line in json_lines(ran.stdout) if line.get("grade") == "failed"]
    assert ran.returncode == bool(failed) and "secret" not in ran.stdout + ran.stderr, ran
    return failed


def test_every_feature_works_with_exactly_the_printed_acls_and_only_the_gate_writes_the_sink(site, roles):
    admin, gate, agent, worker, oncall, reader = (configure(site, role, settings) for role, settings in roles.items())
    (site.folder / "admin.properties").write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config="
        'org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="admin-secret";\n'
    )
    tools = with_kafka_tools(site.folder)

    def shell(script):
        ran = run("sh", "-ec", script, env=tools, timeout=4 * PATIENCE)
        assert ran.returncode == 0 and "Error" not in ran.stdout + ran.stderr, ran

    assert "no rule lets" in doctor(site, *admin)[-1]["message"]
    shell(run(BUILT / "dropgate", "doctor", "--acls", *admin, *PRINCIPALS, check=True).stdout)
    running = site.gate(*gate)
    assert doctor(site, *oncall, *PRINCIPALS) == doctor(site, *gate) == []
    assert "needs Describe on the cluster" in doctor(site, *agent)[-1]["message"]

    # Under the rules from before the contracts topic, programs need their folder, and nothing else.
    cluster = AdminClient(roles["admin"])
    on_contracts = (ResourceType.TOPIC, "drops.contracts", ResourcePatternType.LITERAL)
    removed = []
    for principal in ["User:agent", "User:CN=the reader"]:
        rule = AclBindingFilter(*on_contracts, principal, "*", AclOperation.READ, AclPermissionType.ALLOW)
        removed += cluster.delete_acls([rule])[rule].result()
    bare = site.folder / "bare" / "agent.toml"
    bare.parent.mkdir()
    shutil.copy(agent[1], bare)
    with pytest.raises(DropgateError, match=r"drops\.contracts: the cluster does not allow it.*doctor --acls"):
        Door(ResearchRequest, Run("a"), client=Client(bare), route="drops")
    with Door(ResearchRequest, Run("a"), client=Client(agent[1])) as door:
        assert isinstance(door.publish(request("q")).wait(), Accepted)
    with Reader(ResearchRequest, "search", client=Client(reader[1])) as drops:
        assert next(iter(drops)).body.question == "q"
    for created in cluster.create_acls(removed).values():
        created.result()
    Door(ResearchRequest, Run("a"), client=Client(bare)).close()

    for checks, count in [([], 1), (["--unchecked"], 3)]:
        sent = run(BUILT / "dropgate", "send", "--contract", "step_drop", *checks, *agent, input=f"{BAD}\n" * count)
        assert sent.returncode == 1 and "warn" not in sent.stderr.lower(), sent
    site.run("run", *agent, "--", "true")
    site.run("runs", "flush", *agent)
    eventually(
        "the run is listed",
        lambda: [one["ending"] for one in site.run("runs", "--runs-dir", "none", *reader)] == ["complete"],
    )

    def post(path, body):
        return json.load(
            DIRECT.open(urllib.request.Request(running.url + path, body.encode(), {"content-type": "application/json"}))
        )

    assert post("/v1/drops/step_drop", GOOD)["outcome"] == "accepted"
    first, second, third = (letter["origin"] for letter in site.run("dlq", "ls", *oncall))
    patch = json.dumps([{"op": "replace", "path": "/payload/confidence", "value": 1}])
    assert post(f"/api/replay?id={first}", json.dumps({"patch": patch}))["replayed"] == 1
    site.run("dlq", "replay", "--id", second, "--exec", "jq -c '.payload.confidence = 1'", *oncall)
    site.run("dlq", "discard", "--id", third, "--why", "old", *oncall)
    eventually("the replays land", lambda: len(site.run("tail", *reader)) == 4)
    assert site.run("dlq", "purge", "--before", "0s", *oncall)[0]["purged"] == 3
    site.run("backtest", *oncall)
    assert site.run("audit", *oncall)[-1]["balances"]
    eventually("the console counts", lambda: json.load(DIRECT.open(f"{running.url}/api/overview"))["letters"])
    assert len(site.run("tail", "--route", "dropgate", *reader)) == 3

    def follow_up(drop, out):
        if drop.body.question == "q":
            out.publish(request("" if is_broken else "and then?"))

    for is_broken in [True, False]:
        Stage(ResearchRequest, "follower", follow_up, attempts=1, client=Client(worker[1])).run(until_drained=True)
        if is_broken:
            assert len(site.run("dlq", "replay", "--stage", "follower", "--all", *oncall)) == 1
    eventually("the output lands", lambda: len(site.run("tail", "--agent", "follower", *reader)) == 1)
    assert site.run("audit", "--stage", "follower", *oncall)[-1]["balances"]
    assert [node["kind"] for node in site.run("trace", "--stamp", "agent=a", *oncall)] == ["drop", "set_aside", "drop"]
    site.run("stages", "reset", "follower", "--to", "latest", *oncall)
    with Reader(ResearchRequest, "picky", client=Client(reader[1])) as drops:
        drops.next(PATIENCE)
        drops.reject("not for this reader")
    assert {line["name"]: line["open_letters"] for line in site.run("stages", *oncall)} == {
        "follower": 0,
        "picky": 1,
    }
    eventually("the gate exports the stage's lag", lambda: 'name="follower"' in get(f"{running.url}/metrics"))
    site.run("dlq", "discard", "--stage", "picky", "--why", "old", *oncall)
    assert site.run("dlq", "purge", "--before", "0s", *oncall)[0]["purged"] == 2

    cluster.create_partitions([NewPartitions("drops.staging", 2)])["drops.staging"].result()
    eventually("the gate adds a partition", lambda: len(cluster.list_topics().topics["drops.sink"].partitions) == 2)
    assert "authorization" not in running.log.read_text().lower() and "secret" not in running.log.read_text()

    def write_to_sink(role):
        producer, errors = Producer(roles[role]), []
        producer.produce("drops.sink", b"around the gate", on_delivery=lambda error, _: errors.append(error))
        producer.flush(PATIENCE)
        return errors[0] and errors[0].code()

    assert {write_to_sink(role) for role in ["agent", "worker", "reader", "oncall"]} == {
        KafkaError.TOPIC_AUTHORIZATION_FAILED
    }

    grant = f"kafka-acls.sh --bootstrap-server {roles['admin']['bootstrap.servers']} --command-config admin.properties --add"
    shell(f"{grant} --allow-principal User:agent --operation All --topic drops. --resource-pattern-type prefixed")
    shell(f"{grant} --allow-principal 'User:*' --operation Write --topic drops.sink")
    opened = ["contracts_writers", "requeued_writers", "sink_writers", "sink_writers"]
    eventually("doctor sees it", lambda: sorted(one["check"] for one in doctor(site, *admin, *PRINCIPALS)) == opened)
    eventually("the sink is open", lambda: not write_to_sink("agent"))
    shell("\n".join(command for found in doctor(site, *admin, *PRINCIPALS) for command in found["commands"]))
    eventually("it is shut again", lambda: not doctor(site, *admin, *PRINCIPALS) and write_to_sink("agent"))

    denial = "--deny-principal User:gate --operation Write --topic drops.sink"
    shell(f"{grant} {denial}")
    with Door(ResearchRequest, Run("a"), client=Client(agent[1])) as door:
        receipt = door.publish(request("held"))
        cause = "cannot write to drops.sink: that needs the Write permission"
        eventually("the gate names the permission", lambda: cause in running.log.read_text())
        shell(f"{grant.replace('--add', '--remove --force')} {denial}")
        assert isinstance(receipt.wait(PATIENCE), Accepted)
    assert "Purge" not in running.log.read_text()


def test_a_wrong_password_or_certificate_is_named(site, roles, pki):
    for role, change, cause in [
        ("gate", {"sasl.password": "wrong-secret"}, "Authentication failed"),
        ("gate", {"ssl.ca.location": pki / "other.pem"}, "certificate verify failed"),
        ("reader", {"ssl.certificate.location": pki / "other.pem", "ssl.key.location": pki / "other.key"}, "SSL"),
    ]:
        [failed] = doctor(site, *configure(site, role, {**roles[role], **change}))
        assert failed["check"] == "connection" and cause in failed["message"]
    unprotected = {key: value for key, value in roles["gate"].items() if key != "security.protocol"}
    assert "`ssl.*` would be ignored" in run(BUILT / "dropgate", "gate", *configure(site, "gate", unprotected)).stderr


@contextlib.contextmanager
def tls_in_front_of(url, pki):
    """A proxy that asks for a client's certificate, and passes its credentials on."""

    class Forward(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                answer = DIRECT.open(
                    urllib.request.Request(
                        url + self.path, headers={"authorization": self.headers["authorization"] or ""}
                    )
                )
            except urllib.error.HTTPError as refusal:
                answer = refusal
            body = answer.read()
            self.send_response(answer.status)
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pki / "ca.pem")
    context.load_cert_chain(pki / "keystore.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_registry_is_reached_over_tls_with_a_password_or_a_token(site, pki, tmp_path_factory):
    token, config = "secret-0123456789", site.folder / "dropgate.toml"
    config.write_text(config.read_text().replace("[http]", f"[http]\nproducer_token = '{token}'"))
    built_in = f"{site.gate().url}/registry"
    stock = SchemaRegistryClient({"url": built_in, "basic.auth.user.info": f"agent:{token}"})
    assert "StepDrop" in stock.get_schema(site.schema_id("step_drop")).schema_str
    client = Site(tmp_path_factory.mktemp("client"), site.brokers)
    client.name = site.name
    trust, identity = f"ca_file = '{pki}/ca.pem'", f"cert_file = '{pki}/reader.pem'\nkey_file = '{pki}/reader.key'"
    with tls_in_front_of(built_in, pki) as url:
        for settings, cause in [
            ([trust, identity, f"token = '{token}'"], ""),
            ([trust, identity, f"username = 'agent'\npassword = '{token}'"], ""),
            ([trust, identity, "token = 'wrong-secret'"], "answered 401"),
            ([identity, f"token = '{token}'"], "certificate verify failed"),
            ([trust, f"token = '{token}'"], "does not answer"),
        ]:
            client.configure("\n".join([f"[registry]\nurl = '{url}'", *settings]))
            sent = run(BUILT / "dropgate", "send", "--contract", "step_drop", cwd=client.folder, input=GOOD)
            assert (sent.returncode == 0) == (not cause) and cause in sent.stderr and "secret" not in sent.stderr, sent


@contextlib.contextmanager
def asking_for_tokens_in_front_of(url, issuer):
    """A proxy that takes only the issuer's last token, and only with Confluent Cloud's headers."""

    class Forward(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            shown = [self.headers[name] for name in ["authorization", "target-sr-cluster"]]
            body = get(url + self.path).encode() if shown == [f"Bearer {issuer.issued[-1]}", "lsrc-1"] else b""
            self.send_response(200 if body else 401)
            self.send_header("content-length", len(body))
            self.end_headers()
            self.wfile.write(body)
            # The next request has a token that was revoked.
            issuer.issued.append("newer")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_registry_is_reached_with_oauth_at_any_of_its_addresses(site, tmp_path_factory):
    client = Site(tmp_path_factory.mktemp("client"), site.brokers)
    client.name = site.name
    with Issuer(300) as issuer, asking_for_tokens_in_front_of(f"{site.gate().url}/registry", issuer) as url:
        away = f"http://127.0.0.1:{free_port()}"
        for urls, secret, cause in [
            (f"['{away}', '{url}']", CLIENT_SECRET, ""),
            (f"'{away},{url}'", "wrong-secret", "it answers 401: invalid_client"),
        ]:
            client.configure(
                f"[registry]\nurl = {urls}\nlogical_cluster = 'lsrc-1'\n[registry.oauth]\nscope = 'registry'\n"
                f"token_url = '{issuer.url}/token'\nclient_id = '{CLIENT_ID}'\nclient_secret = '{secret}'"
            )
            sent = run(BUILT / "dropgate", "send", "--contract", "step_drop", cwd=client.folder, input=GOOD)
            assert (sent.returncode == 0) == (not cause) and cause in sent.stderr and "secret" not in sent.stderr, sent


def test_the_gate_serves_tls_and_takes_up_a_renewed_certificate(site, pki):
    port, config = free_port(), site.folder / "dropgate.toml"
    files = f"listen = '127.0.0.1:{port}'\ncert_file = 'gate.pem'\nkey_file = 'gate.key'"
    config.write_text(config.read_text().replace("listen = '127.0.0.1:0'", files))
    shutil.copy(pki / "server.pem", site.folder / "gate.pem")
    shutil.copy(pki / "other.key", site.folder / "gate.key")
    assert "is not the key of the first certificate" in run(BUILT / "dropgate", "gate").stderr
    # cert-manager writes keys in this older form.
    run("openssl", "rsa", "-traditional", "-in", pki / "server.key", "-out", "gate.key", check=True)
    with (log := site.folder / "gate.log").open("w") as stderr:
        site.start(BUILT / "dropgate", "gate", stderr=stderr)
    eventually("the gate is ready", lambda: run(BUILT / "dropgate", "ready").returncode == 0)
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=pki / "ca.pem"))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
    url = f"https://127.0.0.1:{port}/v1/drops/step_drop"
    posted = opener.open(urllib.request.Request(url, GOOD.encode(), {"content-type": "application/json"}))
    assert json.load(posted)["outcome"] == "accepted"
    with pytest.raises((OSError, http.client.HTTPException)):
        DIRECT.open(f"http://127.0.0.1:{port}/healthz")

    def shown():
        return ssl.get_server_certificate(("127.0.0.1", port))

    shutil.copy(pki / "other.pem", site.folder / "gate.pem")
    eventually("half of a renewal is refused", lambda: "the old one stays" in log.read_text())
    assert shown() == (pki / "server.pem").read_text()
    shutil.copy(pki / "other.key", site.folder / "gate.key")
    eventually("the new certificate shows", lambda: shown() == (pki / "other.pem").read_text())
