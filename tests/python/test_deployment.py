"""The files in ops/ and docker-compose.yml, run outside containers."""

import json
import os
import re
import shutil
import subprocess
import urllib.parse

import pytest
import yaml
from harness import BUILT, ROOT, Server, eventually, free_port, get, run

OPS = ROOT / "ops"
TOKEN = "operator-0123456789"
ALERTS = yaml.safe_load((OPS / "prometheus" / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((OPS / "grafana" / "dropgate.json").read_text())


@pytest.fixture(scope="module")
def services():
    ran = run("docker-compose", "config", cwd=ROOT, env={**os.environ, "OPERATOR_TOKEN": TOKEN})
    assert ran.returncode == 0, ran.stderr
    return yaml.safe_load(ran.stdout)["services"]


def test_the_compose_file_has_pinned_images_health_checks_and_ports_on_loopback(services, tmp_path):
    assert sorted(services) == ["fleet", "gate", "grafana", "kafka", "prometheus", "register", "registry"]
    for name, service in services.items():
        # Docker refuses to build one tag for several services at once.
        assert "image" not in service if "build" in service else re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["restart"] == ("on-failure" if name == "register" else "unless-stopped")
        assert all("127.0.0.1" in str(port) and "healthcheck" in service for port in service.get("ports", []))
    mounts = [
        mount
        for service in yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
        for mount in service.get("volumes", [])
    ]
    assert all((ROOT / mount.split(":")[0]).exists() for mount in mounts if mount.startswith("."))
    (tmp_path / "empty").touch()
    without_token = {name: value for name, value in os.environ.items() if name != "OPERATOR_TOKEN"}
    assert (
        "OPERATOR_TOKEN"
        in run("docker-compose", "--env-file", tmp_path / "empty", "config", cwd=ROOT, env=without_token).stderr
    )


def test_the_stack_runs_and_every_query_of_the_dashboard_and_the_alerts_finds_its_series(
    services, site, registry, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("stack")
    broker, inside, http, web = Server("kafka", folder), *(f"127.0.0.1:{free_port()}" for _ in range(3))
    places = {
        "kafka:19092": inside,
        "kafka:9093": f"127.0.0.1:{broker.port + 1}",
        "0.0.0.0:9092": broker.address,
        "127.0.0.1:9092": broker.address,
        "/var/lib/kafka/data": str(folder / "kafka"),
        "http://registry:8081": registry,
        "0.0.0.0:9470": http,
        "gate:9470": http,
        ": 15s": ": 1s",
    }

    def here(text):
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    def start(name, *command):
        environment = {**os.environ, **{key: here(value) for key, value in services[name]["environment"].items()}}
        return site.start(
            BUILT / "dropgate",
            *(command or services[name]["command"]),
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    settings = services["kafka"]["environment"].items()
    broker.properties.write_text(
        "".join(f"{key[6:].lower().replace('_', '.')}={here(value)}\n" for key, value in settings)
    )
    (site.folder / "dropgate.toml").write_text(here((OPS / "compose" / "dropgate.toml").read_text()))
    (site.folder / "prometheus.yml").write_text(here((OPS / "prometheus" / "prometheus.yml").read_text()))
    shutil.copy(OPS / "prometheus" / "alerts.yml", site.folder)
    # The reference contracts have no rule that only warns.
    site.edit(
        "step_drop.v1.avsc", '"rules": [', '"rules": [{"name": "w", "check": "false", "message": "m", "mode": "warn"},'
    )

    def query(expression):
        answer = get(f"http://{web}/api/v1/query?{urllib.parse.urlencode({'query': expression})}")
        return [found for found in json.loads(answer)["data"]["result"] if found["value"][1] != "NaN"] if answer else []

    with broker:
        site.start(
            "prometheus", "--config.file=prometheus.yml", f"--web.listen-address={web}", stderr=subprocess.DEVNULL
        )
        assert start("register").wait() == 0
        health_check = services["gate"]["healthcheck"]["test"][2:]
        assert start("gate", *health_check).wait() == 2
        start("gate")
        eventually("the gate is healthy", lambda: start("gate", *health_check).wait() == 0)
        start("fleet")
        for target in (target for panel in DASHBOARD["panels"] for target in panel["targets"]):
            expression = target["expr"].replace("$route", "(drops|dropgate)").replace("$__rate_interval", "1m")
            eventually(expression, lambda expression=expression: query(expression))
        for name in set(
            re.findall(r"dropgate_\w+", json.dumps([[alert["expr"] for alert in ALERTS], DASHBOARD["templating"]]))
        ):
            assert query(name), name
        rules = json.loads(get(f"http://{web}/api/v1/rules"))["data"]["groups"][0]["rules"]
        assert [(rule["health"], rule["state"]) for rule in rules] == [("ok", "inactive")] * len(ALERTS)
        assert run("promtool", "check", "metrics", input=get(f"http://{http}/metrics")).returncode == 0


def test_each_alert_fires_when_it_should_and_has_its_runbook_entry():
    ran = run("promtool", "test", "rules", OPS / "prometheus" / "alerts.test.yml")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    names = [alert["alert"] for alert in ALERTS]
    assert re.findall(r"^## (\w+)", (OPS / "runbook.md").read_text(), re.MULTILINE) == names
    assert [alert["annotations"]["runbook"] for alert in ALERTS] == [f"ops/runbook.md#{name.lower()}" for name in names]
    assert set(re.findall(r'alertname="(\w+)"', (OPS / "prometheus" / "alerts.test.yml").read_text())) == set(names)
