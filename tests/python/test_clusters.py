"""A new user's first steps on the kinds of Kafka that people have: older, managed, and with tokens that expire."""

import json
import os
import time

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource
from harness import BUILT, ROOT, Server, Site, dropgate, eventually, free_port, get, json_lines, run, with_kafka_tools
from issuer import AWS, CLIENT_ID, CLIENT_SECRET, REGION, Issuer

TOKEN_SECONDS = 10
SUMMARY = json.dumps({"text": "A lease.", "confidence": 0.9, "sources": ["lease.pdf"]})


class NewProject(Site):
    """What `dropgate init` makes, with these Kafka settings."""

    def __init__(self, folder, brokers, kafka=None):
        self.folder, self.brokers, self.name, self.processes = folder, brokers, folder.name, []
        dropgate("init", folder)
        settings = "".join(f"\n'{key}' = '{value}'" for key, value in (kafka or {}).items())
        self.edit_config('"localhost:9092"', f'"{brokers}"{settings}')
        self.edit_config("127.0.0.1:9470", "127.0.0.1:0")
        self.run("schemas", "lock")

    def edit_config(self, old, new):
        self.edit("../dropgate.toml", old, new)

    def attempt(self, *arguments):
        return run(BUILT / "dropgate", "--output", "json", *arguments, cwd=self.folder)

    def take_first_steps(self):
        """From an accepted drop, through a refusal and its replay, to a balanced audit."""
        assert self.run("send", "--contract", "summary", "examples/good.json")[0]["outcome"] == "accepted"
        [refused] = json_lines(self.attempt("send", "--contract", "summary", "--unchecked", "examples/bad.json").stdout)
        assert refused["outcome"] == "refused"
        fix = {"/confidence": 0.9, "/sources": ["lease.pdf"]}
        patch = [{"op": "replace", "path": path, "value": value} for path, value in fix.items()]
        (self.folder / "fix.json").write_text(json.dumps(patch))
        assert self.run("dlq", "replay", "--all", "--patch", "fix.json")[0]["result"] == "replayed"
        eventually("the replay is in the sink", lambda: len(self.run("tail")) == 2)
        assert self.run("audit")[-1]["flaws"] == {}


@pytest.fixture(scope="module")
def broker_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    libraries = run(ROOT / "scripts" / "kafka", "fetch", env={**os.environ, "KAFKA_VERSION": ""}).stdout.strip()
    compiled = run("javac", "-cp", libraries, "-d", folder, *(ROOT / "tests" / "brokers").glob("*.java"))
    assert compiled.returncode == 0, compiled.stderr
    return str(folder)


def test_on_kafka_3_5(tmp_path):
    broker = Server("kafka", tmp_path)
    broker.environment["KAFKA_VERSION"] = "3.5.2"
    with broker, NewProject(tmp_path / "old", broker.address) as project:
        gate = project.gate()
        assert "Unknown topic config name: message.timestamp.after.max.ms" in gate.log.read_text()
        project.take_first_steps()


def test_on_a_broker_that_caps_sizes_and_forbids_settings(tmp_path, broker_classes):
    broker = Server("kafka", tmp_path)
    broker.environment["KAFKA_CLASSPATH"] = broker_classes
    broker.properties.write_text(
        "create.topic.policy.class.name=ManagedPolicy\nalter.config.policy.class.name=ManagedPolicy\n"
    )
    with broker, NewProject(tmp_path / "managed", broker.address) as project:
        project.edit_config('contracts = ["*"]', "partitions = 101")
        gate = project.attempt("gate")
        assert gate.returncode == 2 and "the broker says: Your plan allows 100 partitions a topic" in gate.stderr

        # An administrator creates the sink, from the printed command.
        project.edit_config("partitions = 101", "partitions = 2")
        commands = {line["topic"]: line["command"] for line in project.run("doctor", "--topics")}
        (tmp_path / "admin.properties").touch()
        run("sh", "-c", commands["managed.sink"], cwd=tmp_path, env=with_kafka_tools(tmp_path), check=True)
        assert "managed.sink" not in [line["topic"] for line in project.run("doctor", "--topics")]
        gate = project.gate()
        project.take_first_steps()
        assert project.run("doctor", "--topics") == []

        admin = AdminClient({"bootstrap.servers": broker.address})
        for topic, max_bytes in [("staging", 8323072), ("sink", 8388608), ("dead", 8388608)]:
            [found] = admin.describe_configs([ConfigResource("topic", f"managed.{topic}")]).values()
            values = [found.result()[key].value for key in ["max.message.bytes", "retention.ms"]]
            assert values == [str(max_bytes), "-1"]
        del admin

        def sizes():
            checks = json_lines(project.attempt("doctor").stdout)
            return [check for check in checks if (check.get("check"), check.get("route")) == ("sizes", "managed")]

        assert {check["grade"] for check in sizes()} == {"ok", "warning"}
        assert "lower `limits.max_bytes`, since the broker says: max.message.bytes is at most" in sizes()[0]["message"]
        gate.terminate()
        assert gate.wait() == 0 and '"ERROR"' not in project.gate().log.read_text()
        project.edit_config("[kafka]", "[limits]\nmax_bytes = 8000000\n[kafka]")
        assert [check["grade"] for check in sizes()] == ["ok"]


@pytest.fixture(scope="module")
def issuer():
    with Issuer(TOKEN_SECONDS) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def listeners(issuer, broker_classes, tmp_path_factory):
    """The addresses of a broker's listeners for OIDC, with Kafka's own validator, and for MSK's tokens."""
    broker = Server("kafka", tmp_path_factory.mktemp("tokens"))
    oidc, iam = (f"127.0.0.1:{free_port()}" for _ in range(2))
    broker.environment["KAFKA_CLASSPATH"] = broker_classes
    broker.environment["JAVA_TOOL_OPTIONS"] = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}/keys"
    package = "org.apache.kafka.common.security.oauthbearer"
    broker.properties.write_text(f"""
listeners=PLAINTEXT://{broker.address},CONTROLLER://127.0.0.1:{broker.port + 1},OIDC://{oidc},IAM://{iam}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OIDC:SASL_PLAINTEXT,IAM:SASL_PLAINTEXT
sasl.enabled.mechanisms=OAUTHBEARER
connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url={issuer.url}/keys
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.expected.issuer={issuer.url}
sasl.oauthbearer.clock.skew.seconds=1
listener.name.oidc.oauthbearer.sasl.jaas.config={package}.OAuthBearerLoginModule required;
listener.name.oidc.oauthbearer.sasl.server.callback.handler.class={package}.OAuthBearerValidatorCallbackHandler
listener.name.iam.oauthbearer.sasl.jaas.config={package}.OAuthBearerLoginModule required \\
  unsecuredLoginStringClaim_sub="broker" url="{issuer.url}/msk/";
listener.name.iam.oauthbearer.sasl.server.callback.handler.class=AskingValidator
""")
    with broker:
        yield {"oidc": oidc, "iam": iam}


def test_with_oidc_tokens_that_expire(tmp_path, issuer, listeners):
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": f"{issuer.url}/token",
        "sasl.oauthbearer.client.id": CLIENT_ID,
        "sasl.oauthbearer.client.secret": CLIENT_SECRET,
        "sasl.oauthbearer.scope": "kafka",
    }
    with NewProject(tmp_path / "oidc", listeners["oidc"], login) as project:
        gate = project.gate()

        def post():
            url = f"{gate.url}/v1/drops/summary"
            assert json.loads(get(url, SUMMARY))["outcome"] == "accepted"

        project.take_first_steps()
        post()
        # All of the gate's clients, the door's among them, are idle while two tokens expire. They share each token.
        issued = len(issuer.issued)
        time.sleep(2 * TOKEN_SECONDS)
        assert 2 <= len(issuer.issued) - issued <= 5
        post()
        assert "cannot log in" not in gate.log.read_text()

        issuer.is_down = True
        eventually("the gate names the cause", lambda: "it answers 503" in get(f"{gate.url}/healthz"))
        issuer.is_down = False
        eventually("the gate is ready again", lambda: get(f"{gate.url}/readyz"))
        post()
        assert len(project.run("tail")) == 5 and project.run("audit")[-1]["flaws"] == {}
        assert not any(secret in gate.log.read_text() for secret in [CLIENT_SECRET, *issuer.issued])

        project.edit_config(CLIENT_SECRET, "wrong")
        assert "it answers 401: invalid_client" in project.attempt("doctor").stdout


def test_with_the_iam_login_of_msk(tmp_path, listeners, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profiles := tmp_path / "credentials"))
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "AWS_MSK_IAM", "sasl.aws.region": REGION}
    with NewProject(tmp_path / "iam", listeners["iam"], login) as project:
        assert "cannot get AWS credentials" in project.attempt("doctor").stdout
        keys = {"access_key_id": AWS.access_key, "secret_access_key": AWS.secret_key, "session_token": AWS.token}
        profiles.write_text("[default]\n" + "".join(f"aws_{key} = {value}\n" for key, value in keys.items()))
        project.gate()
        assert project.run("send", "--contract", "summary", "examples/good.json")[0]["outcome"] == "accepted"
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS.access_key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        monkeypatch.setenv("AWS_SESSION_TOKEN", AWS.token)
        assert "invalid_token" in project.attempt("doctor").stdout
