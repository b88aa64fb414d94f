"""The LISA benchmark: local statistics with 9,999 permutations on rook grids, beside pygeoda and esda."""

import argparse
import csv
import io
import math
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import esda
import libpysal
import numpy as np
import pygeoda
from numpy.typing import NDArray
from scipy import sparse
from server import spread

Floats = NDArray[np.float64]
# Computes the statistic and its p-value for every node, and returns the seconds taken and the statistics.
Peer = Callable[[], tuple[float, Floats]]

PERMUTATIONS = 9999
LARGEST_FOR_PEERS = 100_000


@dataclass(frozen=True)
class Case:
    title: str
    statistic: str
    column: str
    weighted: bool
    nodes: list[int]


CASES = {
    "moran": Case("Local Moran's I", "moran", "i", False, [1600, 100_000, 1_000_000]),
    "geary": Case("Local Geary's C", "geary", "c", False, [1600, 100_000]),
    "weighted": Case("Local Moran's I, unequal weights", "moran", "i", True, [1600, 100_000]),
}


class Grid:
    """Random values on the squarest grid of so many nodes, in memory and in files. Ids count from 1."""

    def __init__(self, nodes: int, weighted: bool, seed: int, folder: Path) -> None:
        random = np.random.default_rng(seed)
        rows = next(rows for rows in range(math.isqrt(nodes), 0, -1) if nodes % rows == 0)
        down, across = (sparse.eye(size, k=1) + sparse.eye(size, k=-1) for size in (rows, nodes // rows))
        self.matrix = sparse.csr_matrix(sparse.kronsum(across, down))
        self.matrix.eliminate_zeros()
        self.matrix.sort_indices()
        self.values = random.normal(50, 10, nodes).round(6)
        self.ids = [str(node) for node in range(1, nodes + 1)]
        self.values_file, self.weights_file = folder / "values.csv", folder / f"grid.{'gwt' if weighted else 'gal'}"

        with self.values_file.open("w") as file:
            file.write("id,value\n")
            file.writelines(f"{node},{value}\n" for node, value in zip(self.ids, self.values.tolist(), strict=True))
        with self.weights_file.open("w") as file:
            file.write(f"0 {nodes} grid id\n")
            if weighted:
                self.matrix.data = random.uniform(0.1, 1, self.matrix.nnz).round(6)
                links = self.matrix.tocoo()
                for row, column, weight in zip(links.row, links.col, links.data, strict=True):
                    file.write(f"{self.ids[row]} {self.ids[column]} {weight}\n")
            else:
                for node, neighbours in zip(self.ids, self.matrix.tolil().rows, strict=True):
                    file.write(f"{node} {len(neighbours)}\n{' '.join(self.ids[at] for at in neighbours)}\n")


def with_pygeoda(case: Case, grid: Grid) -> Peer:
    weights, values = pygeoda.read_gal(str(grid.weights_file), grid.ids), grid.values.tolist()
    local = getattr(pygeoda, f"local_{case.statistic}")

    def run() -> tuple[float, Floats]:
        began = time.perf_counter()
        result = local(weights, values, permutations=PERMUTATIONS, permutation_method="lookup-table", cpu_threads=2)
        return time.perf_counter() - began, np.array(result.lisa_values())

    return run


def with_esda(grid: Grid, jobs: int) -> Peer:
    weights = libpysal.weights.WSP(grid.matrix).to_W()
    local = partial(esda.Moran_Local, grid.values, weights, n_jobs=jobs, keep_simulations=False)
    # Has Numba compile, in every worker, before anything is timed.
    local(permutations=9)

    def run() -> tuple[float, Floats]:
        began = time.perf_counter()
        result = local(permutations=PERMUTATIONS)
        return time.perf_counter() - began, result.Is

    return run


def load_peers(case: Case, grid: Grid) -> dict[str, Peer]:
    if len(grid.ids) > LARGEST_FOR_PEERS:
        return {}
    # pygeoda reads a GWT file's weights, but its statistics treat them as equal.
    if case.weighted:
        return {f"esda, n_jobs={jobs}": with_esda(grid, jobs) for jobs in (1, 2)}
    return {"pygeoda": with_pygeoda(case, grid)}


def weir_command(weir: Path, case: Case, grid: Grid) -> list[str | Path]:
    files: list[str | Path] = ["--weights", grid.weights_file, "--values", grid.values_file]
    return [weir, "lisa", *files, "--column", "value", "--id", "id", "--format", "csv", "--statistic", case.statistic]


def run_weir(command: list[str | Path], output: int) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"weir lisa failed: {done.stderr}")
    return done


def weir_statistics(command: list[str | Path], case: Case, grid: Grid) -> Floats:
    """Scaled as the peers scale them."""
    rows = csv.DictReader(io.StringIO(run_weir([*command, "--scaling", "n-1"], subprocess.PIPE).stdout))
    found = {row["node"]: float(row[case.column]) for row in rows}
    return np.array([found[node] for node in grid.ids])


def time_weir(command: list[str | Path]) -> tuple[float, float]:
    """Seconds for the statistic alone, and from the start of the command until it has exited."""
    began = time.perf_counter()
    report = run_weir([*command, "--timing"], subprocess.DEVNULL).stderr
    whole = time.perf_counter() - began
    if not (alone := re.search(r"statistic=(\S+)", report)):
        raise SystemExit(f"weir lisa reported no timing: {report!r}")
    return float(alone[1]), whole


def milliseconds(seconds: list[float]) -> str:
    return spread([1000 * each for each in seconds], 2 if statistics.median(seconds) < 0.1 else 0)


def measure(weir: Path, case: Case, grid: Grid, runs: int) -> list[str]:
    """The cells of a row of the table, with the fastest peer."""
    command, peers = weir_command(weir, case, grid), load_peers(case, grid)
    expected = weir_statistics(command, case, grid)
    alone: list[float] = []
    whole: list[float] = []
    others: dict[str, list[float]] = {name: [] for name in peers}
    # The systems take turns, so that a slow spell of the machine falls on all of them.
    for _ in range(runs):
        for times, seconds in zip((alone, whole), time_weir(command), strict=True):
            times.append(seconds)
        for name, peer in peers.items():
            seconds, found = peer()
            if not np.allclose(found, expected, rtol=1e-7, atol=1e-9):
                raise SystemExit(f"{name} and Weir disagree by up to {np.abs(found - expected).max()}")
            others[name].append(seconds)

    cells = [f"{len(grid.ids):,}", milliseconds(alone), milliseconds(whole)]
    if not peers:
        return [*cells, "", "", "", ""]
    fastest = min(others, key=lambda name: statistics.median(others[name]))
    ratios = (statistics.median(others[fastest]) / statistics.median(times) for times in (alone, whole))
    return [*cells, fastest, milliseconds(others[fastest]), *(f"{ratio:.1f}" for ratio in ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--nodes", type=int, nargs="+", help="in place of each case's own sizes")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to measure")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The alternative hypothesis", DeprecationWarning)

    print("| Statistic | Nodes | Weir's statistic, ms: median (range) | `weir lisa`, ms | Peer | Peer, ms ", end="")
    print("| Peer ÷ statistic | Peer ÷ command |\n|---|---|---|---|---|---|---|---|")
    for case in (CASES[name] for name in options.cases):
        for nodes in options.nodes or case.nodes:
            with tempfile.TemporaryDirectory(prefix="weir-bench-", dir=options.folder) as scratch:
                grid = Grid(nodes, case.weighted, options.seed, Path(scratch))
                cells = measure(options.weir.resolve(), case, grid, options.runs)
                print(f"| {case.title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
