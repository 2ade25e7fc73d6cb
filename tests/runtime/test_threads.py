import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest

import ragc as rc
from ragc.runtime import threads
from ragc.runtime.module import executable_of
from ragc.runtime.quotas import memory_quota, processor_quota

# Attention shares out tasks, and the sum of the long row needs a whole team.
PRELUDE = """
import os, sys, threading, numpy as np, ragc as rc
from concurrent.futures import ThreadPoolExecutor

random = np.random.default_rng(0)
x = rc.array([random.standard_normal((n, 2, 16), "float32") for n in (3, 0, 300, 40, 1)])
y = rc.array([random.standard_normal(n, "float32") for n in (3, 300_000)])
f = rc.jit(lambda x, y: (rc.attention(x, x, x).values, rc.sum(y, axis=1)))

def run(_=None):
    return b"".join(result.tobytes() for result in f(x, y))

def running():
    return len(os.listdir("/proc/self/task"))

def in_child(work):
    if not (child := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

os.environ["RAGC_NUM_THREADS"] = "1"
with ThreadPoolExecutor(1) as one:
    alone = one.submit(run).result()
del os.environ["RAGC_NUM_THREADS"]
"""


def check(script):
    command = [sys.executable, "-c", PRELUDE + script]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr


def test_more_callers_than_slots_share_one_pool_and_get_the_same_bits():
    check("""
os.environ["RAGC_NUM_THREADS"] = "11"
with ThreadPoolExecutor(12) as callers:
    list(callers.map(threading.Barrier(12).wait, [60] * 12))
    before = running()
    assert set(callers.map(run, range(200))) == {alone}
    assert before + 9 <= running() <= before + 10
""")


def test_a_child_forked_amid_calls_starts_its_own_workers_and_can_exit():
    check("""
def work():
    assert run() == alone and running() == 3

def keep_calling():
    while True:
        run()

os.environ["RAGC_NUM_THREADS"] = "3"
assert run() == alone
threading.Thread(target=keep_calling, daemon=True).start()
for _ in range(3):
    in_child(work)
""")


def test_threads_follow_the_affinity_and_change_neither_it_nor_the_environment():
    check("""
processors, environment = os.sched_getaffinity(0), dict(os.environ)
assert run() == alone and dict(os.environ) == environment
assert os.sched_getaffinity(0) == processors

def work():
    os.sched_setaffinity(0, [min(processors)])
    assert run() == alone and running() == 1

in_child(work)
""")


def test_workers_take_no_signal_that_the_program_waits_for():
    check("""
import signal

def work():
    assert run() == alone and running() == 3
    assert signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) == set()
    os.kill(os.getpid(), signal.SIGTERM)
    assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM

os.environ["RAGC_NUM_THREADS"] = "3"
in_child(work)
""")


def test_a_call_does_without_the_threads_that_the_system_refuses():
    check("""
import resource
os.environ["RAGC_NUM_THREADS"] = "200"
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, used + 2**26))
assert run() == alone and running() < 200
""")


@pytest.mark.parametrize("setting", ["many", "0", "-1", "1025", "2.5"])
def test_a_wrong_thread_count_is_named(monkeypatch, setting):
    monkeypatch.setenv("RAGC_NUM_THREADS", setting)
    with ThreadPoolExecutor(1) as new, pytest.raises(rc.RagcError, match="RAGC_NUM_THREADS must"):
        new.submit(rc.exp, np.ones(3, "float32")).result()


@pytest.mark.parametrize(("quota", "count"), [(0.2, 1), (2.5, 3), (np.inf, 64)])
def test_a_quota_bounds_the_threads(monkeypatch, quota, count):
    monkeypatch.delenv("RAGC_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.setattr(threads, "processor_quota", lambda: quota)
    assert threads.thread_count() == count


def test_a_users_own_module_named_ray_is_not_asked(monkeypatch):
    count = threads.thread_count()
    monkeypatch.setitem(sys.modules, "ray", ModuleType("ray"))
    assert threads.thread_count() == count


NESTED = {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "4096"}
MOUNTED_AS_TOP = {
    "cpu/cpu.cfs_quota_us": "50000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "8192",
}
UNLIMITED = {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory.max": "max"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", NESTED, (1.5, 4096)),
        ("4:memory:/docker/c\n2:cpu,cpuacct:/docker/c", MOUNTED_AS_TOP, (0.5, 8192)),
        ("1:cpu:/\n0::/", UNLIMITED, (np.inf, np.inf)),
    ],
)
def test_quotas_come_from_control_groups_of_both_versions(tmp_path, groups, files, expected):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **named}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (processor_quota(tmp_path), memory_quota(tmp_path)) == expected


def test_python_threads_share_a_module_and_keep_their_results():
    batch = rc.Dim("batch")
    x = rc.input("x", [batch, rc.Dim("tokens", per=batch)])
    total = rc.sum(rc.softmax(x, axis=1) * rc.sum(x, axis=1)[:, None], axis=1)
    module = rc.compile(rc.Graph({"total": total}))

    def call(number):
        return module(x=[np.full(50_000 + number, 1, "float32"), np.ones(2, "float32")])["total"]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, range(40)))
    np.testing.assert_allclose(results, [[50_000 + n, 2] for n in range(40)], rtol=1e-5)


@pytest.mark.parametrize("inner", [1, 8])
@pytest.mark.parametrize("outer", [2, 9])
def test_a_signal_handler_may_call_a_module_as_another_call_returns(outer, inner):
    graph = rc.export(lambda p, i: rc.take(p, i, axis=0), np.arange(3) * 10, {"i": [0]}, "y")
    module, other, answers = rc.compile(graph), rc.compile(graph), []

    def answer(module, index):
        try:
            answers.append(module(i=[index])["y"].tolist() == [10 * index])
        except IndexError as error:
            answers.append(f"index {index} " in str(error))

    entry = executable_of(module).entry
    executable_of(module).entry = lambda *addresses: (entry(*addresses), answer(other, inner))
    answer(module, outer)
    assert answers == [True, True]


def test_python_runs_while_a_call_does():
    """With no forced switches, this thread gets its turn early only if a call gives up the GIL."""
    x, double = np.ones(2**20, "float32"), rc.jit(lambda x: x * 2)
    double(x)
    go, calls = threading.Event(), []

    def keep_calling():
        double(x)
        go.set()
        while go.is_set() and len(calls) < 2000:
            calls.append(double(x)[0])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (caller := threading.Thread(target=keep_calling)).start()
        go.wait()
        go.clear()
        caller.join()
    finally:
        sys.setswitchinterval(interval)
    assert len(calls) < 2000
