"""A Ray cluster on loopback, and a way to kill one of its workers in the middle of a batch."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

CPUS = 2
# Only a test that has failed waits this long.
PATIENCE = 300

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    # Despite its name it acts on Linux. Without it, Ray puts the machine's own address in the place
    # of 127.0.0.1, and finds that by connecting a socket to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# A node that refuses connections is soon taken for dead, and one that is only slow is not.
_HEALTH = {"health_check_period_ms": 500, "health_check_timeout_ms": 60_000}
_NODE = {
    "node_ip_address": "127.0.0.1",
    "include_dashboard": False,
    "include_log_monitor": False,
    # On a machine that had one, Ray would ask the cloud's metadata server about it.
    "resources": {"TPU": 0},
}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class LocalCluster:
    """A head that runs no tasks, and two workers. Each is a node with its own processes."""

    def __init__(self):
        from ray.cluster_utils import Cluster

        self._nodes, self._started = Cluster(), set()

    def start(self):
        self._nodes.add_node(num_cpus=0, no_monitor=True, _system_config=_HEALTH, **_NODE)
        self.address = self._nodes.address
        self.workers = [self._nodes.add_node(num_cpus=CPUS, **_NODE) for _ in range(2)]

    def stop(self):
        import psutil

        self._note_processes()
        self._nodes.shutdown()
        for process in psutil.wait_procs(self._started, timeout=5)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _note_processes(self):
        """A node's children outlive it for a moment, and are then no longer ours to find."""
        import psutil

        self._started.update(psutil.Process().children(recursive=True))

    def _living(self):
        return {node["NodeID"] for node in self._nodes.global_state.node_table() if node["Alive"]}

    @contextmanager
    def killing_a_worker(self, folder, after):
        """Gives a `Trap`, kills the worker that it catches, and at the end starts another."""
        victim = self.workers.pop()
        trap = Trap(folder, victim.node_id, after)
        ended = []

        def kill():
            wait_until(lambda: ended or trap.batches("caught"))
            self._note_processes()
            self._nodes.remove_node(victim, allow_graceful=False)
            (folder / "killed").touch()

        try:
            with ThreadPoolExecutor(1) as pool:
                killing = pool.submit(kill)
                try:
                    yield trap
                finally:
                    ended.append(True)
            killing.result()
            wait_until(lambda: victim.node_id not in self._living())
        finally:
            self.workers.append(self._nodes.add_node(num_cpus=CPUS, **_NODE))


class Trap:
    """Once `after` batches are done, holds the victim's next until it is killed.

    The other worker waits for the kill too, so that it cannot finish the job alone.
    """

    def __init__(self, folder, victim, after):
        self._folder, self._victim, self._after = folder, victim, after
        folder.mkdir()

    def run(self, batch, work, *arguments):
        import ray

        result = work(*arguments)
        if len(self.batches("early")) < self._after:
            self._note("early", batch)
        elif ray.get_runtime_context().get_node_id() == self._victim:
            self._note("caught", batch)
            wait_until(lambda: False)
        else:
            wait_until((self._folder / "killed").exists)
            self._note("late", batch)
        return result

    def _note(self, event, batch):
        (self._folder / f"{event}.{batch}").touch()

    def batches(self, event):
        return {int(path.suffix[1:]) for path in self._folder.glob(f"{event}.*")}

    def assert_killed_midway(self, total):
        early, caught, late = map(self.batches, ["early", "caught", "late"])
        assert len(early) >= self._after and len(early | late) == total
        # The victim died with work in its hands, which the other worker did again.
        assert caught and caught <= late
        assert late - early - caught
