import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ragc as rc

SCRIPT = """
import hashlib, os, numpy as np, ragc as rc

random = np.random.default_rng(0)
x = rc.array([random.standard_normal((n, 2, 16), "float32") for n in (3, 0, 700, 40, 1)])
weight = random.standard_normal((16, 40), "float32")
f = rc.jit(lambda x, w: rc.layer_norm(rc.attention(x, x, x) @ w))

def report():
    print(hashlib.sha256(f(x, weight).values).hexdigest(), flush=True)

processors = os.sched_getaffinity(0)
report()
assert os.sched_getaffinity(0) == processors, "the calling thread was pinned"
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
else:
    report()
    os._exit(0)
"""


def run_with(threads):
    environment = {**os.environ, "RAGC_NUM_THREADS": threads}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_results_have_the_same_bits_on_five_threads_and_on_one_in_a_forked_child():
    finished = run_with("5")
    assert finished.returncode == 0, finished.stderr
    parent, child = finished.stdout.split()
    assert parent == child


def test_a_wrong_thread_count_is_named():
    assert "RAGC_NUM_THREADS must be a whole number" in run_with("many").stderr


def test_python_threads_share_a_function():
    def scaled_sums(x):
        return rc.sum(rc.softmax(x, axis=1) * rc.sum(x, axis=1)[:, None], axis=1)

    f = rc.jit(scaled_sums)

    def call(number):
        return f(rc.array([np.full(50_000 + number, 1, "float32"), np.ones(2, "float32")]))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(call, range(40)))
    np.testing.assert_allclose(results, [[50_000 + n, 2] for n in range(40)], rtol=1e-5)
