"""The device benchmark: one fix per MQTT message at QoS 1, and many connections held at once."""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from mqtt import PACKET_IDS, connected, deal, publish
from server import Server, allow_many_files, spread
from workload import CASES, write_areas, write_fixes

CASE = CASES["json"]

# It keeps, logs and limits nothing, and has no subscriber to deliver to.
MOSQUITTO = """
listener {port} 127.0.0.1
allow_anonymous true
persistence false
log_dest none
sys_interval 0
max_inflight_messages 0
max_queued_messages 0
set_tcp_nodelay {no_delay}
"""


@contextmanager
def weir(binary: Path, areas: Path, rows: int) -> Iterator[Server]:
    """Serves from an empty folder, and fails unless it has stored `rows` by the end."""
    with tempfile.TemporaryDirectory(dir=areas.parent) as folder:
        with Server(binary, Path(folder), areas, CASE, "mqtt") as server:
            yield server
            server.stop()
        if (stored := server.row("SELECT count(vehicle) FROM gps")) != [rows]:
            raise SystemExit(f"weir acknowledged {rows} rows and stored {stored[0]}")


@contextmanager
def mosquitto(folder: Path, no_delay: bool) -> Iterator[int]:
    """Runs a broker, and gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = folder / "mosquitto.conf"
    config.write_text(MOSQUITTO.format(port=port, no_delay=str(no_delay).lower()))
    with subprocess.Popen([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", config]) as broker:
        try:
            while broker.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            else:
                raise SystemExit(f"mosquitto exited with {broker.returncode}")
            yield port
        finally:
            broker.kill()


def throughput(options: argparse.Namespace, areas: Path, fixes: list[bytes]) -> None:
    @contextmanager
    def weir_port() -> Iterator[int]:
        with weir(options.weir, areas, len(fixes)) as server:
            yield server.tcp_port

    # Which setting suits Mosquitto depends on the case, so it runs with both.
    systems: dict[str, Callable[[], AbstractContextManager[int]]] = {
        "Weir": weir_port,
        "Mosquitto": partial(mosquitto, areas.parent, no_delay=False),
        "Mosquitto, TCP_NODELAY": partial(mosquitto, areas.parent, no_delay=True),
    }
    print("| Connections | System | Thousand messages/s: median (range) | Weir ÷ system |")
    print("|---|---|---|---|")
    for count in options.connections:
        scripts = deal(fixes, count)
        rates: dict[str, list[float]] = {system: [] for system in systems}
        for system in list(systems) * options.runs:
            os.sync()
            with systems[system]() as port, connected(port, count) as connections:
                rates[system].append(len(fixes) / publish(connections, scripts, options.window) / 1e3)
        for system, runs in rates.items():
            ratio = statistics.median(rates["Weir"]) / statistics.median(runs)
            print(f"| {count} | {system} | {spread(runs, 0)} | {ratio:.2f} |", flush=True)


def hold(options: argparse.Namespace, areas: Path, fixes: list[bytes]) -> None:
    """In each round, every connection publishes one fix and has it acknowledged."""
    count = options.held
    rounds = [deal(fixes[first : first + count], count) for first in range(0, len(fixes), count)]
    with weir(options.weir, areas, len(fixes)) as server:
        idle = server.resident()
        with connected(server.tcp_port, count) as connections:
            times = [1e3 * publish(connections, scripts, 1) for scripts in rounds]
            resident = server.resident()
    print("\n| Connections | Stayed up | A round, ms: median (range) | Resident, MB | Before connecting, MB |")
    print("|---|---|---|---|---|")
    print(f"| {count} | all | {spread(times, 0)} | {resident / 1e6:.0f} | {idle / 1e6:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 100])
    parser.add_argument("--window", type=int, default=1000, help="unacknowledged messages per connection")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--held", type=int, default=10_000, help="connections to hold at once")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()
    options.weir = options.weir.resolve()
    if not 1 <= options.window <= PACKET_IDS:
        parser.error(f"--window is from 1 to {PACKET_IDS}")

    allow_many_files()
    with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
        areas, fixes = Path(scratch, "areas.geojson").resolve(), Path(scratch, "fixes")
        write_areas(areas, options.seed)
        for trial, rows in [(throughput, options.messages), (hold, options.held * options.rounds)]:
            write_fixes(fixes, CASE, rows, options.seed)
            trial(options, areas, fixes.read_bytes().splitlines())


if __name__ == "__main__":
    main()
