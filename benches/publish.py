"""Runs benchmarks at full size, and writes their tables into docs/performance.md between marker comments."""

import argparse
import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from workload import CASES

BENCHES = Path(__file__).resolve().parent
PAGE = BENCHES.parent / "docs" / "performance.md"
# Where the benchmarks work by default.
FOLDER = "/var/tmp"


@dataclass(frozen=True)
class Benchmark:
    # The markers of its tables, in the order in which it prints them.
    tables: list[str]
    options: tuple[str, ...] = ()


# `bursts` is not here, as it needs a network's file.
BENCHMARKS = {
    "reach": Benchmark(["reach"]),
    "traffic": Benchmark(
        ["traffic"], ("--runs", "3", "--cases", *CASES, "--systems", "Weir", "ClickHouse", "DuckDB", "Spark")
    ),
    "imports": Benchmark(["imports"]),
    "interfaces": Benchmark(["interfaces", "interfaces-forwarding"]),
    "devices": Benchmark(["devices", "devices-held"]),
    "queries": Benchmark(["queries", "queries-interfaces"], ("--runs", "15")),
    "correlation": Benchmark(["correlation"]),
    "lisa": Benchmark(["lisa"]),
    "signals": Benchmark(["signals-windows", "signals-rules", "signals-clusters", "signals-latency"]),
    "flood": Benchmark(["flood-steps", "flood-terrain"]),
    "sizing": Benchmark(["sizing"]),
    "endurance": Benchmark(["endurance"]),
}


def hardware() -> str:
    processors = Path("/proc/cpuinfo").read_text()
    model = found[1] if (found := re.search(r"model name\s*: (.+)", processors)) else platform.machine()
    kind = "virtual machine" if "hypervisor" in processors else "machine"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    disk = subprocess.check_output(["df", "--output=fstype", FOLDER], text=True).split()[-1]
    cores = len(os.sched_getaffinity(0))
    return f"All figures are from a {kind} with {cores} cores ({model}), {memory:.0f} GiB of memory and {disk}.\n"


def fill(page: str, marker: str, text: str) -> str:
    """The page, with the text in place of what was between that pair of markers."""
    start, end = f"<!-- {marker} -->\n", f"<!-- /{marker} -->"
    before, _, rest = page.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{PAGE} lacks the markers of {marker}")
    return f"{before}{start}\n{text}\n{end}{after}"


def publish(name: str, weir: Path) -> bool:
    """Shows the benchmark's output as it comes. Writes nothing unless it succeeds with all of its tables."""
    benchmark, output = BENCHMARKS[name], ""
    print(f"\n## {name}\n", flush=True)
    command = [sys.executable, "-u", str(BENCHES / f"{name}.py"), "--weir", str(weir), *benchmark.options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            output += line
    tables = re.findall(r"(?:^\|.*\n)+", output, re.MULTILINE)
    if process.returncode != 0 or len(tables) != len(benchmark.tables):
        return False
    page = fill(PAGE.read_text(), "hardware", hardware())
    for marker, table in zip(benchmark.tables, tables, strict=True):
        page = fill(page, marker, table)
    PAGE.write_text(page)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", type=Path, required=True, help="the release binary")
    parser.add_argument("name", choices=["all", *BENCHMARKS])
    options, others = parser.parse_known_args()
    if others:
        parser.error(f"the page has only runs at full size, so leave out {' '.join(others)}")
    names = list(BENCHMARKS) if options.name == "all" else [options.name]
    if failed := [name for name in names if not publish(name, options.weir)]:
        raise SystemExit(f"these failed, and their tables are as they were: {', '.join(failed)}")


if __name__ == "__main__":
    main()
