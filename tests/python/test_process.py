"""Exits, signals and forks, on real Kafka."""

import os
import signal
import sys

import pytest
from confluent_kafka import Consumer, TopicPartition
from flavours import request
from harness import GENERATED, PATIENCE, eventually, run
from reference.contracts import ResearchRequest

from dropgate import Door, Run, _native

# Drops stay in the producer's queue for two seconds, so only a flush gets them out.
SLOW = "'linger.ms' = 2000"
PUBLISH = """
import datetime, os, time
def publish(door):
    return door.publish(ResearchRequest(question="q", allowed_sources=[], as_of=datetime.date.today()))
def publish_and_keep():
    global kept
    kept = Door(ResearchRequest, Run("a"))
    return [publish(kept) for _ in range(3)]
"""
IN_WORKER = "import multiprocessing as mp; worker = mp.get_context('fork').Process(target=publish_and_keep)"


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("publish_and_keep()", 0),
        ("publish_and_keep(); raise KeyError", 1),
        ("publish_and_keep(); os.kill(os.getpid(), 15); time.sleep(60)", -signal.SIGTERM),
        (
            "import threading; t = threading.Thread(target=publish_and_keep); t.start(); t.join(); os.kill(os.getpid(), 15)",
            -signal.SIGTERM,
        ),
        (
            "import signal, sys; signal.signal(15, lambda *_: sys.exit(7)); publish_and_keep(); os.kill(os.getpid(), 15)",
            7,
        ),
        (f"{IN_WORKER}; worker.start(); worker.join()", 0),
    ],
    ids=["exit", "exception", "SIGTERM", "SIGTERM with a door from a thread", "own handler", "multiprocessing"],
)
def test_pending_drops_are_flushed_however_the_process_ends(site, ending, code):
    site.topics_without_gate()
    site.configure(SLOW)
    program = site.python(PUBLISH + ending)
    assert (program.wait(PATIENCE), len(site.staged())) == (code, 3), program.stderr.read()


@pytest.mark.parametrize(
    "waiting",
    [
        "receipt = publish_and_keep()[0]; print(); receipt.wait(None)",
        "reader = Reader(StepDrop, 'r'); print(); list(reader)",
        (
            "import asyncio; from dropgate import aio\n"
            "async def main():\n"
            "    async with aio.Reader(StepDrop, 'r') as reader: print(); await reader.next()\n"
            "asyncio.run(main())"
        ),
    ],
    ids=["receipt", "reader", "asyncio"],
)
def test_ctrl_c_ends_a_wait(site, waiting):
    site.topics_without_gate()
    program = site.python(f"import signal; signal.signal(2, signal.default_int_handler)\n{PUBLISH}{waiting}")
    assert program.stdout.readline() == "\n"
    with pytest.raises(Exception, match="timed out"):
        program.wait(0.3)
    program.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in program.communicate(timeout=PATIENCE)[1]


def test_after_a_fork_an_old_door_says_why_not_and_a_new_one_works(site):
    site.gate()
    program = site.python(f"""{PUBLISH}
door, reader = Door(ResearchRequest, Run("parent")), Reader(StepDrop, "r")
if os.fork() == 0:
    try:
        publish(door)
    except DropgateError as error:
        print(error)
    del door, reader
    print(type(publish(Door(ResearchRequest, Run("child"))).wait()).__name__)
else:
    print(os.wait()[1], type(publish(door).wait()).__name__)
""")
    said, errors = program.communicate(timeout=PATIENCE)
    why_not, *rest = said.splitlines()
    assert "open a new one in the child" in why_not and rest == ["Accepted", "0 Accepted"], errors


def test_a_fork_while_the_parent_looks_up_a_broker_leaves_the_child_able_to(site):
    site.topics_without_gate()
    program = site.python("""
import os, signal, threading
def keep_opening():
    while True:
        Door(ResearchRequest, Run("parent")).close()
Door(ResearchRequest, Run("parent")).close()
for _ in range(4):
    threading.Thread(target=keep_opening, daemon=True).start()
for _ in range(60):
    if os.fork() == 0:
        signal.alarm(30)
        Door(ResearchRequest, Run("child"))
        os._exit(0)
    if os.wait()[1]:
        os._exit(1)
os._exit(0)
""")
    assert program.wait(2 * PATIENCE) == 0, program.stderr.read()


def test_a_door_that_is_collected_in_an_earlier_hook_of_the_child_is_not_closed_there(site):
    site.topics_without_gate()
    code = """
import gc, os, time
os.register_at_fork(after_in_child=gc.collect)
from dropgate import Door, Run
from reference.contracts import ResearchRequest
gc.disable()
cycle = [Door(ResearchRequest, Run("parent"))]
cycle.append(cycle)
del cycle
if os.fork() == 0:
    time.sleep(1)
    os._exit(len(os.listdir("/proc/self/task")))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    ran = run(sys.executable, "-c", code, env={**os.environ, "PYTHONPATH": str(GENERATED)})
    assert ran.stdout == "1\n" and "panicked" not in ran.stderr, ran


def test_the_kafka_clients_threads_get_their_random_seeds_without_openssl_and_its_locks():
    imported = run("nm", "--dynamic", "--undefined-only", _native.__file__, check=True).stdout
    assert "SSL_CTX_new" in imported and "RAND_priv_bytes" not in imported


def test_after_sigkill_only_the_unfinished_item_comes_again(site):
    site.gate()
    with Door(ResearchRequest, Run("a")) as door:
        for question in ["finished", "in hand"]:
            door.publish(request(question))
    loop = f"for item in Reader(ResearchRequest, '{site.name}'): print(item.body.question); "
    first = site.python(f"import time\n{loop}time.sleep(600 * (item.body.question == 'in hand'))")
    assert [first.stdout.readline(), first.stdout.readline()] == ["finished\n", "in hand\n"]
    onlooker = Consumer({"bootstrap.servers": site.brokers, "group.id": f"{site.name}.research_request"})
    eventually(
        "it commits meanwhile", lambda: onlooker.committed([TopicPartition(f"{site.name}.sink", 0)])[0].offset > 0
    )
    onlooker.close()
    first.kill()
    assert site.python(loop).stdout.readline() == "in hand\n"
