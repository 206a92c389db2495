"""`ray_cluster.py FOLDER COMMAND...` runs a command on two Ray nodes, and kills one on the way.

That is once FOLDER/log has two lines. FOLDER/gate is made when the command has noticed.
"""

import socket
import subprocess
import sys
import time
from pathlib import Path


def wait_for(holds, process):
    deadline = time.monotonic() + 200
    while not holds():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)


def main(folder, command):
    # Ray probes outside addresses as it starts.
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    from ray.cluster_utils import Cluster

    cluster, small = Cluster(), {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20}
    cluster.add_node(include_dashboard=False, node_ip_address="127.0.0.1", **small)
    second = cluster.add_node(node_ip_address="127.0.0.1", **small)
    log, said = folder / "log", folder / "stderr"
    with said.open("w") as stderr:
        process = subprocess.Popen([*command, "--ray", cluster.address], stderr=stderr)
    wait_for(lambda: log.exists() and len(log.read_text().split()) == 2, process)
    cluster.remove_node(second, allow_graceful=False)
    wait_for(lambda: "Lost a device" in said.read_text(), process)
    (folder / "gate").touch()
    return process.wait(200)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
