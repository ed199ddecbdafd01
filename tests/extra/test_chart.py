"""The Helm chart on a real API server. No kubelet runs, so the test does its part: it mounts the volumes, and starts the gate."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import BROKERS, BUILT, CACHE, ROOT, Site, eventually, free_port, get, run

TOOLS = CACHE / "kubernetes" / "bin"
CHART = ROOT / "ops" / "helm" / "dropgate"


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, BROKERS) as site:
        yield site


@pytest.fixture
def cluster(site):
    """Runs kubectl or helm in a namespace that admits only restricted pods."""
    store, peer, port = (free_port() for _ in range(3))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    url = f"http://127.0.0.1:{store}"
    addresses = [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    site.start(TOOLS / "etcd", *addresses, f"--listen-peer-urls=http://127.0.0.1:{peer}", **quiet)
    run("openssl", "genrsa", "-out", site.folder / "accounts.key", check=True)
    (site.folder / "tokens.csv").write_text("made-up,admin,1,system:masters\n")
    options = f"""--etcd-servers={url} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=certificates
        --advertise-address=192.0.2.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer=test --service-cluster-ip-range=10.96.0.0/24"""
    site.start(TOOLS / "kube-apiserver", *options.split(), **quiet)
    kubeconfig = {
        "clusters": [
            {"name": "c", "cluster": {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "u", "user": {"token": "made-up"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u", "namespace": "fleet"}}],
        "current-context": "x",
    }
    (site.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    environment = {"HOME": str(site.folder), "KUBECONFIG": str(site.folder / "kubeconfig")}

    def command(tool, *words, check=True):
        ran = run(TOOLS / tool, *words, cwd=site.folder, env=environment)
        assert not check or (ran.returncode == 0 and "Warning" not in ran.stderr), ran
        return ran

    eventually(
        "the API server is ready", lambda: command("kubectl", "get", "--raw=/readyz", check=False).stdout == "ok"
    )
    command("kubectl", "create", "namespace", "fleet")
    command("kubectl", "label", "namespace", "fleet", "pod-security.kubernetes.io/warn=restricted")
    return command


def write_values(site):
    (site.folder / "values.json").write_text(run(CHART.parent / "project-values", cwd=site.folder, check=True).stdout)


def mount(cluster, pod, root):
    """Writes the pod's ConfigMaps under `root`."""
    paths = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    for volume in pod["volumes"]:
        for source in [source["configMap"] for source in volume.get("projected", {"sources": [volume]})["sources"]]:
            stored = json.loads(cluster("kubectl", "get", "configmap", source["name"], "-ojson").stdout)
            files = {key: base64.b64decode(text).decode() for key, text in stored.get("binaryData", {}).items()}
            files |= stored.get("data", {})
            for item in source.get("items") or [{"key": key, "path": key} for key in files]:
                path = Path(f"{root}{paths[volume['name']]}") / item["path"]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(files[item["key"]])


def test_the_chart_installs_and_its_pod_is_a_gate_that_reloads_an_upgrade(site, cluster):
    def pod():
        return json.loads(cluster("kubectl", "get", "statefulset", "gates", "-ojson").stdout)["spec"]["template"]

    assert "there is no config" in cluster("helm", "install", "gates", CHART, check=False).stderr
    write_values(site)
    cluster("helm", "lint", "--strict", CHART, "-f", "values.json")
    cluster("helm", "install", "gates", CHART, "-f", "values.json")
    first, root, address = pod(), site.folder / "pod", f"127.0.0.1:{free_port()}"
    mount(cluster, first["spec"], root)
    [container] = first["spec"]["containers"]
    here = {"$(POD_NAME)": "gates-1", "/contracts": f"{root}/contracts", "0.0.0.0:9470": address}
    arguments = [here.get(argument, argument) for argument in container["args"]]
    site.start(BUILT / "dropgate", *arguments, "--config", root / "etc/dropgate/dropgate.toml", env=os.environ)
    alive, ready = (
        f"http://{address}{container[f'{kind}Probe']['httpGet']['path']}" for kind in ["liveness", "readiness"]
    )
    health = json.loads(eventually("it is ready", lambda: get(ready)))
    assert health["gate"] == "gates-1"

    site.edit("step_drop.v1.avsc", "this.confidence <= 1.0", "this.confidence <= 2.0")
    write_values(site)
    cluster("helm", "upgrade", "gates", CHART, "-f", "values.json")
    assert pod() == first
    mount(cluster, first["spec"], root)
    eventually("it reloads", lambda: json.loads(get(alive))["contracts"]["hash"] != health["contracts"]["hash"])

    secrets = ["--set=tlsSecret=tls,environmentSecret=logins,mountedSecrets={kafka}", "-f", "values.json"]
    assert "tlsSecret goes with" in cluster("helm", "upgrade", "gates", CHART, *secrets, check=False).stderr
    site.edit("../dropgate.toml", "[http]", "[http]\ncert_file = '/tls/tls.crt'\nkey_file = '/tls/tls.key'")
    write_values(site)
    cluster("helm", "upgrade", "gates", CHART, *secrets)
    assert pod()["metadata"]["annotations"] != first["metadata"]["annotations"]
    assert pod()["spec"]["containers"][0]["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
