import os
import tempfile
from pathlib import Path

import pytest

from ray_cluster import OFFLINE, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        patch.delenv("RAGC_NUM_THREADS", raising=False)
        settings = {
            **OFFLINE,
            # Ray makes a token for the cluster there.
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_raylet_start_wait_time_s": "120",
            "PYTHONPATH": str(Path(__file__).parent.parent),
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        # With the dashboard and the statistics off, this process would still ask the clouds'
        # metadata servers where it is, and report to Ray's makers that the statistics are off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        cluster = LocalCluster()
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()
