"""The burst benchmark: pressures simulated by EPANET, with bursts at known places, scored against an anomaly view."""

import argparse
import csv
import ctypes
import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import wntr
from numpy.typing import NDArray
from wntr.epanet.toolkit import ENepanet
from wntr.epanet.util import EN

Floats = NDArray[np.float64]

START = datetime(2026, 1, 5, tzinfo=UTC)
STEP = 300
HOUR = 3600 // STEP
DAY = 24 * HOUR
CLEAN_DAYS, BURST_DAYS = 42, 40
BURST = 6 * HOUR

CONFIG = """
[streams.pressure]
columns = ["sensor text", "time timestamp", "pressure double"]
key = "sensor"
time = "time"

[views.leaks]
kind = "anomaly"
input = "pressure"
value = "pressure"
interval = "5m"
neighbours = {{ file = {network} }}
training = "14d"
"""


@dataclass(frozen=True)
class Burst:
    junction: int
    step: int
    flow: float


def when(step: int) -> datetime:
    return START + timedelta(seconds=step * STEP)


def choose_sensors(network: Any, wanted: str) -> list[str]:
    """Those that a CSV file's header names, or a number of consumers, each the farthest from those before it."""
    if not wanted.isdigit():
        with open(wanted, newline="") as file:
            names = next(csv.reader(file))[1:]
        if unknown := set(names) - set(network.junction_name_list):
            raise SystemExit(f"{wanted} names sensors that are not junctions: {', '.join(sorted(unknown))}")
        return names
    names = [name for name, node in network.junctions() if any(d.base_value > 0 for d in node.demand_timeseries_list)]
    if not 0 < int(wanted) <= len(names):
        raise SystemExit(f"the network has room for 1 to {len(names)} sensors")
    places = np.array([network.get_node(name).coordinates for name in names])
    chosen, nearest = [0], np.full(len(names), np.inf)
    while len(chosen) < int(wanted):
        nearest = np.minimum(nearest, np.linalg.norm(places - places[chosen[-1]], axis=1))
        chosen.append(int(nearest.argmax()))
    return [names[at] for at in sorted(chosen)]


def choose_bursts(junctions: int, flows: list[float], random: np.random.Generator) -> list[Burst]:
    """One a day, over at least an hour before the next."""
    return [
        Burst(
            junction=int(random.integers(junctions)),
            step=day * DAY + int(random.integers(DAY - BURST - HOUR + 1)),
            flow=round(random.uniform(flows[0], flows[1]), 1),
        )
        for day in range(CLEAN_DAYS, CLEAN_DAYS + BURST_DAYS)
    ]


def planned_demands(network: Any) -> Iterator[Floats]:
    """Each day's m³/h by junction and step, from the network's own patterns, interpolated."""
    names = [None, *network.pattern_name_list]
    bases = np.zeros((network.num_junctions, len(names)))
    for row, (_, junction) in zip(bases, network.junctions(), strict=True):
        for demand in junction.demand_timeseries_list:
            row[names.index(demand.pattern_name) if demand.pattern_name in names else 0] += 3600 * demand.base_value
    patterns = [[1.0], *(network.get_pattern(name).multipliers for name in names[1:])]
    times = network.options.time
    for day in range(CLEAN_DAYS + BURST_DAYS):
        periods = ((day * DAY + np.arange(DAY)) * STEP + times.pattern_start) / times.pattern_timestep
        yield bases @ np.array([np.interp(periods, range(len(each)), each, period=len(each)) for each in patterns])


def noisy_demands(network: Any, noise: float, drift: float, random: np.random.Generator) -> Iterator[Floats]:
    """Log-normal noise at every step, and levels that drift over days: one for each junction and one for all."""
    count = network.num_junctions
    level = random.normal(0, drift, count + 1)
    for planned in planned_demands(network):
        following = 0.7 * level + random.normal(0, drift * np.sqrt(1 - 0.7**2), count + 1)
        slow = np.linspace(level, following, DAY, endpoint=False, axis=1)
        level = following
        yield planned * np.exp(slow[1:] + slow[0] + random.normal(-(noise**2) / 2, noise, planned.shape))


def write_model(path: Path, model: Path) -> None:
    """The network in m³/h and metres, in which each junction's demand is a one-day pattern of its own."""
    network = wntr.network.WaterNetworkModel(str(path))
    times = network.options.time
    # Patterns of reservoirs and pumps keep their pace at the shorter step.
    for _, pattern in network.patterns():
        pattern.multipliers = np.repeat(pattern.multipliers, max(1, int(times.pattern_timestep) // STEP))
    times.hydraulic_timestep = times.pattern_timestep = times.report_timestep = STEP
    times.pattern_start = times.report_start = 0
    times.duration = ((CLEAN_DAYS + BURST_DAYS) * DAY - 1) * STEP
    network.options.hydraulic.accuracy = min(network.options.hydraulic.accuracy, 0.001)
    network.options.report.status = "NO"
    for at, (_, junction) in enumerate(network.junctions()):
        network.add_pattern(f"demand{at}", [0.0])
        junction.demand_timeseries_list.clear()
        junction.add_demand(1 / 3600, f"demand{at}")
    wntr.network.write_inpfile(network, str(model), units="CMH")


def set_pattern(epanet: Any, name: str, values: Floats) -> None:
    """Calls the library itself, as WNTR does not wrap these functions."""
    library, project, index = epanet.ENlib, epanet._project, ctypes.c_int()
    missing = library.EN_getpatternindex(project, name.encode(), ctypes.byref(index))
    if missing or library.EN_setpattern(project, index, np.ctypeslib.as_ctypes(values.copy()), len(values)):
        raise SystemExit(f"EPANET refused the pattern {name}")


def simulate(path: Path, sensors: list[str], days: Iterator[Floats], bursts: list[Burst]) -> Floats:
    """Metres of head by step and sensor. Stepping EPANET by hand spares it from writing every node's results."""
    pressures: list[list[float]] = []
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch:
        write_model(path, Path(scratch, "model.inp"))
        epanet = ENepanet()
        epanet.ENopen(f"{scratch}/model.inp", f"{scratch}/model.rpt", "")
        nodes = [epanet.ENgetnodeindex(name) for name in sensors]
        epanet.ENopenH()
        epanet.ENinitH(0)
        now = 0
        for day, demands in enumerate(days):
            for burst in bursts:
                if burst.step // DAY == day:
                    demands[burst.junction, burst.step % DAY :][:BURST] += burst.flow
            for at, row in enumerate(demands):
                set_pattern(epanet, f"demand{at}", row)
            while len(pressures) < (day + 1) * DAY or now % STEP:
                epanet.ENrunH()
                if now % STEP == 0:
                    pressures.append([epanet.ENgetnodevalue(node, EN.PRESSURE) for node in nodes])
                now += (elapsed := epanet.ENnextH())
                if not elapsed and len(pressures) < (CLEAN_DAYS + BURST_DAYS) * DAY:
                    raise SystemExit(f"EPANET stopped at {when(now // STEP)}")
        epanet.ENcloseH()
        epanet.ENclose()
    return np.array(pressures)


def generate(options: argparse.Namespace, seed: int, folder: Path) -> None:
    random = np.random.default_rng(seed)
    network = wntr.network.WaterNetworkModel(str(options.network))
    sensors = choose_sensors(network, options.sensors)
    bursts = choose_bursts(network.num_junctions, options.flows, random)
    days = noisy_demands(network, options.demand_noise, options.demand_drift, random)
    pressures = simulate(options.network, sensors, days, bursts)
    pressures += random.normal(0, options.sensor_noise, pressures.shape)

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "pressures.csv").open("w") as file:
        print("Timestamp", *sensors, sep=",", file=file)
        for step, row in enumerate(pressures.round(2).tolist()):
            file.write(f"{when(step):%Y-%m-%dT%H:%M:%SZ},{','.join(map(str, row))}\n")
    with (folder / "bursts.csv").open("w") as file:
        print("node,start,end,flow_m3h", file=file)
        for burst in bursts:
            start, end = when(burst.step).isoformat(), when(burst.step + BURST).isoformat()
            print(network.junction_name_list[burst.junction], start, end, burst.flow, sep=",", file=file)


def score(weir: Path, network: Path, data: Path) -> str:
    """The cells of a row of the table."""
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch:
        config = Path(scratch, "weir.toml")
        config.write_text(CONFIG.format(network=json.dumps(str(network.resolve()))))

        def run(*arguments: str | Path) -> str:
            done = subprocess.run([weir, "-c", config, *arguments], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise SystemExit(f"weir {arguments[0]} failed: {done.stderr}")
            return done.stdout

        run("import", "pressure", data / "pressures.csv", "--wide")
        [result] = json.loads(run("score", "leaks", data / "bursts.csv", "--format", "json"))
    delay, distance, days = (
        "" if result[field] is None else f"{result[field]:.0f}"
        for field in ("median_delay_minutes", "median_distance_metres", "clean_days")
    )
    return f"{result['found']} of {result['events']} | {delay} | {result['false_incidents']} | {days} | {distance}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, help="the release binary; without it, data is only generated")
    parser.add_argument("--network", type=Path, required=True, help="an EPANET .inp file")
    parser.add_argument("--sensors", default="30", help="how many, or a CSV file whose header names them after a time")
    parser.add_argument("--seed", type=int, nargs="+", default=[1], help="one set is generated from each")
    parser.add_argument("--flows", type=float, nargs=2, default=[5, 25], help="the least and largest burst, m³/h")
    parser.add_argument("--demand-noise", type=float, default=0.15, help="relative, for each junction and step")
    parser.add_argument("--demand-drift", type=float, default=0.05, help="relative, from day to day")
    parser.add_argument("--sensor-noise", type=float, default=0.02, help="metres")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--data", type=Path, nargs="+", help="folders to score, in place of generated sets")
    where.add_argument("--keep", type=Path, help="a folder in which to keep the sets, each under its seed")
    options = parser.parse_args()
    if not (options.weir or options.keep):
        parser.error("give --weir to score sets, or --keep to generate them")

    if options.weir:
        print("| Set | Bursts found | Median delay, min | False incidents | Clean days | Median distance, m |")
        print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as scratch:
        for each in options.data or options.seed:
            if options.data:
                name, folder = each.resolve().name, each
            else:
                name, folder = f"{options.network.stem}, seed {each}", Path(options.keep or scratch, str(each))
                generate(options, each, folder)
            if options.weir:
                print(f"| {name} | {score(options.weir.resolve(), options.network, folder.resolve())} |", flush=True)


if __name__ == "__main__":
    main()
