"""A seeded fleet in a city of irregular areas, as the files that every system reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

WEST, SOUTH, WIDTH, HEIGHT = 24.7, 60.1, 0.6, 0.2
COLUMNS, ROWS = 40, 25
SIDE_VERTICES = 15
VEHICLES = 20_000
PERIOD_MS = 5_000
START_MS = 1_700_000_040_000

# The fixes' CSV, as DuckDB reads it from the parameter `fixes`.
READ_CSV = """read_csv($fixes, header = false,
    columns = {vehicle: 'VARCHAR', time: 'BIGINT', lat: 'DOUBLE', lon: 'DOUBLE', speed: 'DOUBLE'})"""

# A vehicle's name in 80 bytes, of which all share the first 48.
LONG_KEY = "'urn:ngsi-ld:Vehicle:example-city:transit:trucks:' || md5(vehicle::VARCHAR)"
# A fix as nested JSON with some members that are not wanted, and the mapping that reads it.
NESTED = """{{id: {key}, kind: 'bus'}} AS device, {{time: {time}, speed: speed, valid: true,
    place: {{type: 'Point', coordinates: [lon, lat]}}}} AS fix"""
NESTED_FIELDS = """[sources.fleet.fields]
vehicle = "device.id"
time = "fix.time"
speed = "fix.speed"
lon = "fix.place.coordinates.0"
lat = "fix.place.coordinates.1"
"""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    """How the fixes are spelled, ordered and sent."""

    name: str
    format: str
    iso_times: bool = False
    shuffle_ms: int = 0
    period_ms: int = PERIOD_MS
    connections: int = 1
    long_keys: bool = False
    nested: bool = False
    # Squares of this side take the polygons' place.
    grid_metres: int | None = None
    interval: str = "1m"


CASES = {
    "csv": Case("CSV", "csv"),
    "json": Case("JSON", "json"),
    "csv-iso": Case("CSV, ISO times", "csv", iso_times=True),
    "csv-shuffled": Case("CSV, shuffled within 30 s", "csv", shuffle_ms=30_000),
    "csv-connections": Case("CSV, 100 connections", "csv", connections=100),
}


def time_of(row: int) -> int:
    """When the fix with that number was taken, in milliseconds since the epoch."""
    return START_MS + row * PERIOD_MS // VEHICLES


def write_areas(path: Path, seed: int) -> None:
    """1,000 polygons of 60 vertices that tile the city: a grid with every point moved at random."""
    random = np.random.default_rng(seed)
    x, y = np.meshgrid(
        np.arange(COLUMNS * SIDE_VERTICES + 1) / SIDE_VERTICES,
        np.arange(ROWS * SIDE_VERTICES + 1) / SIDE_VERTICES,
        indexing="ij",
    )
    jitter = random.uniform(-0.4, 0.4, (2, *x.shape)) / SIDE_VERTICES
    phase = random.uniform(0, 2 * np.pi, 2)
    lon = WEST + (x + 0.2 * np.sin(1.7 * y + 0.6 * x + phase[0]) + jitter[0]) * WIDTH / COLUMNS
    lat = SOUTH + (y + 0.2 * np.sin(2.1 * x + 0.5 * y + phase[1]) + jitter[1]) * HEIGHT / ROWS
    side = SIDE_VERTICES
    walk = [(step, 0) for step in range(side)] + [(side, step) for step in range(side)]
    walk += [(side - i, side - j) for i, j in walk] + [(0, 0)]
    features = []
    for column, row in np.ndindex(COLUMNS, ROWS):
        points = [(column * side + i, row * side + j) for i, j in walk]
        ring = [[round(float(lon[at]), 8), round(float(lat[at]), 8)] for at in points]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": {"name": f"a{column}-{row}"}, "geometry": geometry})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def bounce(position: Floats) -> Floats:
    """Folds a free walk into 0 to 1."""
    return 1 - np.abs(position % 2 - 1)


def write_table(path: Path, columns: Mapping[str, NDArray[Any]], select: str, options: str = "FORMAT parquet") -> None:
    """Writes the SQL expressions in `select`, which refer to `columns`."""
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.register("given", columns)
        db.execute(f"COPY (SELECT {select} FROM given) TO ? ({options})", [str(path)])


def write_fixes(path: Path, case: Case, rows: int, seed: int, start_ms: int = START_MS) -> None:
    """Each vehicle drives about the city and reports once in each period."""
    random = np.random.default_rng(seed)
    shape = (-(-rows // VEHICLES), VEHICLES)
    speed = np.clip(random.normal(35, 15, shape), 0, None)
    heading = random.uniform(0, 2 * np.pi, VEHICLES) + random.normal(0, 0.3, shape).cumsum(axis=0)
    degrees = speed / 3600 * PERIOD_MS / 1000 / 111
    east = random.random(VEHICLES) + (2 * degrees * np.cos(heading)).cumsum(axis=0) / WIDTH
    north = random.random(VEHICLES) + (degrees * np.sin(heading)).cumsum(axis=0) / HEIGHT
    time = start_ms + np.arange(shape[0] * VEHICLES) * case.period_ms // VEHICLES
    order = np.argsort((time + random.uniform(0, case.shuffle_ms, time.size))[:rows], kind="stable")
    columns = {
        "vehicle": np.tile(random.permutation(VEHICLES), shape[0]),
        "time": time,
        "lat": (SOUTH + bounce(north) * HEIGHT).round(6),
        "lon": (WEST + bounce(east) * WIDTH).round(6),
        "speed": speed.round(1),
    }
    spelled = "strftime(epoch_ms(time), '%Y-%m-%dT%H:%M:%S.%gZ')" if case.iso_times else "time"
    options = "FORMAT csv, HEADER false" if case.format == "csv" else f"FORMAT {case.format}"
    key = LONG_KEY if case.long_keys else "printf('v%05d', vehicle)"
    select = (NESTED if case.nested else "{key} AS vehicle, {time} AS time, lat, lon, speed").format(
        key=key, time=spelled
    )
    write_table(path, {name: values.ravel()[order] for name, values in columns.items()}, select, options)


def cuts(path: Path, lines: int) -> list[int]:
    """The offsets that cut a file into pieces of so many lines. Any shorter rest is left out."""
    ends = np.flatnonzero(np.memmap(path, mode="r") == ord("\n"))
    return [0, *(ends[lines - 1 :: lines] + 1).tolist()]


def split(path: Path, connections: int) -> list[Path]:
    """A file for each connection, beside `path`. A vehicle keeps to one of them, if the fixes are in time order."""
    if connections == 1:
        return [path]
    assert VEHICLES % connections == 0
    parts = [path.with_name(f"{path.name}.{number}") for number in range(connections)]
    for part in parts:
        part.write_bytes(b"")
    with path.open("rb") as file:
        while lines := list(islice(file, 50 * VEHICLES)):
            for first, part in enumerate(parts):
                with part.open("ab") as share:
                    share.write(b"".join(lines[first::connections]))
    return parts
