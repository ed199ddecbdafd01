"""The two tutorials, command by command, and the fixture that their reader would use next."""

import os
import re
import subprocess
import sys
import time

from harness import BUILT, ROOT, code_blocks, run


def follow(page, start, project):
    """Gives the outputs that the page shows, and the results of its commands in the second terminal."""
    blocks = code_blocks(page)
    commands = [text for kind, text in blocks if kind == "sh"]
    split = commands.index("dropgate dev\n") + 1
    environment = {
        **os.environ,
        "DROPGATE": str(ROOT),
        "PATH": f"{BUILT}:{os.environ['PATH']}",
        "MATURIN_PEP517_ARGS": "--profile dev",
    }
    log = start / "first terminal"
    with log.open("w") as output:
        script = "".join(commands[: split - 1]) + f"exec {commands[split - 1]}"
        first = subprocess.Popen(["bash", "-ec", script], cwd=start, env=environment, stdout=output, stderr=output)
    try:
        # Installing compiles, which may take longer than one wait.
        for _ in range(900):
            if "Ctrl-C stops it" in log.read_text() or first.poll() is not None:
                break
            time.sleep(1)
        results = [run("bash", "-ec", text, cwd=project, env=environment) for text in commands[split:]]
    finally:
        first.terminate()
        first.wait()
    assert not any(ran.returncode for ran in results), (results, log.read_text())
    return [text for kind, text in blocks if not kind], results


def test_the_pages_lead_from_init_to_a_mended_drop_and_on_to_a_replayed_letter_of_a_stage(tmp_path):
    project = tmp_path / "my-fleet"
    [shown], [agent, tail] = follow("docs/first-agent.md", tmp_path, project)
    assert (agent.stdout, agent.stderr) == (shown, "")
    assert re.fullmatch(
        r'my-fleet.staging/\d/0  summary.v1  \{"stamp":.*"agent":"reader".*"confidence":0.9,.*\n', tail.stdout
    )

    shown, [first_run, listing, second_run, proof] = follow("docs/first-pipeline.md", project, project)
    assert first_run.stdout == shown[0] and second_run.stdout.endswith(shown[1])
    assert re.search(r"summariser .*stopped.*handler_failed", listing.stdout, re.DOTALL), listing
    assert re.search(
        r"document.v1.*handler_failed.*summary.v1.*Every input is accounted for", proof.stdout, re.DOTALL
    ), proof


USERS_TESTS = """
import multiprocessing, os, subprocess, sys, pytest
from contracts import Summary
from dropgate import Door, DropgateError, Reader, Run

def agent():
    Door(Summary, Run("reader")).publish(Summary(text="t", confidence=0.5, sources=["s"]))

def test_the_agent(dropgate_pipeline):
    agent()
    [drop] = dropgate_pipeline.sink(Summary)
    assert (drop.stamp.agent, dropgate_pipeline.dead_letters()) == ("reader", [])
    with Reader(Summary, "indexer") as reader:
        assert reader.next(30) == drop

def test_child_processes_use_it_too(dropgate_pipeline):
    subprocess.run([sys.executable, "-c", "import test_agent; test_agent.agent()"], check=True)
    (forked := multiprocessing.get_context("fork").Process(target=agent)).start()
    forked.join()
    assert len(dropgate_pipeline.sink(Summary)) == 2

def test_too_much_is_an_error_and_no_short_list(dropgate_pipeline):
    with Door(Summary, Run("reader")) as door:
        for _ in range(12):
            door.publish(Summary(text=os.urandom(300_000).hex(), confidence=0.5, sources=["s"]), key="k").wait()
    with pytest.raises(DropgateError, match="5 MiB"):
        dropgate_pipeline.sink(Summary)

def test_each_test_starts_empty(dropgate_pipeline):
    assert dropgate_pipeline.sink(Summary) == []
"""


def test_the_fixture_gives_a_users_tests_a_pipeline_of_their_own(tmp_path):
    for command in (["init"], ["schemas", "gen", "python"]):
        run(BUILT / "dropgate", *command, cwd=tmp_path, check=True)
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    ran = run(sys.executable, "-m", "pytest", "-q", cwd=tmp_path)
    assert "4 passed" in ran.stdout and ran.returncode == 0, ran.stdout
