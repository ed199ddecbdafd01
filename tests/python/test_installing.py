"""Each way to install Dropgate gives a command that runs the demo, far from the checkout."""

import json
import os
import shutil
import sys
import tarfile
import uuid
from pathlib import Path

import pytest
from harness import BUILT, CACHE, ROOT, json_lines, run

COMPILING = 1200


def succeed(*command, **more):
    ran = run(*command, timeout=COMPILING, **more)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def assert_runs_the_demo(command, folder):
    summary, _, story = json_lines(succeed(command, "--output", "json", "demo", "--seconds", "1", cwd=folder))
    assert summary["accepted"] > 100 and story["landed"] > 0


def cargo_install(folder, *source):
    # Unoptimized, and with the dependencies that are compiled already.
    succeed(
        "cargo", "install", "--debug", "--target-dir", BUILT.parent, "--root", folder / "installed", *source, cwd=folder
    )
    return folder / "installed" / "bin" / "dropgate"


@pytest.fixture(scope="module", autouse=True)
def keep_the_built_command():
    """An install leaves its own in the target folder."""
    shutil.copy2(BUILT / "dropgate", kept := CACHE / "dropgate.kept")
    yield
    kept.replace(BUILT / "dropgate")


def test_from_git(tmp_path):
    repository = tmp_path / f"dropgate-{uuid.uuid4().hex}"
    for name in succeed("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, repository / name)
    succeed(
        "sh",
        "-ec",
        "git init -q; git add -A; git -c user.name=test -c user.email=test@localhost commit -qm all",
        cwd=repository,
    )
    command = cargo_install(tmp_path, "--locked", "--git", repository.as_uri(), "dropgate")
    clones = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")).glob(f"git/*/{repository.name}-*")
    for source in [repository, *clones]:
        shutil.rmtree(source)
    assert_runs_the_demo(command, tmp_path)


def test_from_the_packaged_crates(tmp_path):
    members = json.loads(succeed("cargo", "metadata", "--no-deps", "--format-version", "1", cwd=ROOT))["packages"]
    shipped = {
        member["name"]: f"{member['name']}-{member['version']}" for member in members if member["publish"] is None
    }
    succeed(
        "cargo",
        "package",
        "--no-verify",
        "--allow-dirty",
        "--target-dir",
        tmp_path,
        *(f"-p{name}" for name in shipped),
        cwd=ROOT,
    )
    for crate in shipped.values():
        with tarfile.open(tmp_path / "package" / f"{crate}.crate") as archive:
            archive.extractall(tmp_path)
    main = shipped.pop("dropgate")
    patches = [f"--config=patch.crates-io.{name}.path='{tmp_path / crate}'" for name, crate in shipped.items()]
    assert_runs_the_demo(cargo_install(tmp_path, "--locked", "--path", main, *patches), tmp_path)


def test_from_the_wheel_in_a_clean_venv(tmp_path):
    succeed(ROOT / "scripts" / "wheel", tmp_path, "dev")
    [wheel] = tmp_path.glob("dropgate-*-manylinux_*.whl")
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    succeed(tmp_path / "venv" / "bin" / "pip", "install", wheel)
    assert_runs_the_demo(tmp_path / "venv" / "bin" / "dropgate", tmp_path)
    succeed(tmp_path / "venv" / "bin" / "python", "-c", "from dropgate.built_in import read_return", cwd=tmp_path)
    [packages] = (tmp_path / "venv" / "lib").glob("python*/site-packages")
    for binary in [packages / "dropgate.scripts" / "dropgate", *packages.glob("dropgate/_native*.so")]:
        openssl = [line for line in succeed("ldd", binary).splitlines() if "libssl" in line or "libcrypto" in line]
        assert len(openssl) == 2 and all("dropgate.libs" in line for line in openssl), openssl
