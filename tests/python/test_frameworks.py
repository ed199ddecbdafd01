"""docs/frameworks.md: each recipe with a scripted model, and the real gate."""

import os
import sys
from pathlib import Path

import pytest
from harness import BUILT, code_blocks, dropgate, eventually, run

from dropgate.testing import Pipeline

BLOCKS = code_blocks("docs/frameworks.md")
RECIPES = [text for kind, text in BLOCKS if kind == "python"]
# In the page's order.
FRAMEWORKS = ["pydantic_ai", "openai_agents", "langgraph"]
NO_TELEMETRY = {
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder in which the page's commands end."""
    commands = "".join(text for kind, text in BLOCKS if kind == "sh")
    environment = {**os.environ, "PATH": f"{BUILT}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ran = run("bash", "-ec", f"{commands}pwd", cwd=tmp_path_factory.mktemp("recipes"), env=environment)
    assert ran.returncode == 0, ran.stderr
    return Path(ran.stdout.splitlines()[-1])


@pytest.mark.parametrize(("framework", "recipe"), list(zip(FRAMEWORKS, RECIPES, strict=True)), ids=FRAMEWORKS)
def test_the_model_is_told_of_one_refusal_and_its_mended_drop_is_accepted(
    project: Path, framework: str, recipe: str
) -> None:
    (project / "recipe.py").write_text(recipe)
    driver = Path(__file__).parent / "scripted" / f"with_{framework}.py"
    with Pipeline(project / "dropgate.toml") as pipeline:
        environment = {**os.environ, **NO_TELEMETRY, "PYTHONPATH": str(project)}
        ran = run(sys.executable, "-B", driver, cwd=project, env=environment)
        assert (ran.returncode, ran.stderr) == (0, "")
        assert "/confidence:" in ran.stdout
        assert [line["record"]["confidence"] for line in dropgate("tail", cwd=project)] == [0.9]
        assert pipeline.dead_letters() == []
        [report] = eventually("the refusal is counted", lambda: dropgate("tail", "--route", "dropgate", cwd=project))
    assert report["record"]["violations"][0]["message"] in ran.stdout
