"""Maturin's build backend, with the `dropgate` command in the wheel too."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]
from maturin import get_requires_for_build_wheel

__all__ = ["build_wheel", "get_requires_for_build_wheel"]

DATA = Path("dropgate._native.data")


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    profile = arguments[arguments.index("--profile") + 1] if "--profile" in arguments else "release"
    build = ["cargo", "build", "--locked", "-p", "dropgate", "--profile", profile]
    built = subprocess.run([*build, "--message-format=json-render-diagnostics"], stdout=subprocess.PIPE, check=True)
    [command] = filter(None, (json.loads(line).get("executable") for line in built.stdout.splitlines()))
    # Maturin packs the folder of this name, and pip puts its scripts on the PATH.
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        subprocess.run(["strip", "-S", "-o", DATA / "scripts" / "dropgate", command], check=True)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(DATA)
