"""The traffic view of an Austin bus file by Shapely, for five-minute intervals, as JSON."""

import csv
import json
import statistics
import sys
from collections import defaultdict
from datetime import datetime

from shapely import Point, STRtree
from shapely.geometry import shape

fixes_path, areas_path, to_kmh = sys.argv[1:]
with open(areas_path) as file:
    features = json.load(file)["features"]
shapes = [shape(feature["geometry"]) for feature in features]
tree = STRtree(shapes)

columns = ["vehicle_id", "timestamp", "latitude", "longitude", "speed"]
with open(fixes_path) as file:
    fixes = {tuple(row[name] for name in columns) for row in csv.DictReader(file)}

cells = defaultdict(list)
for vehicle, time, lat, lon, speed in fixes:
    holding = tree.query(Point(float(lon), float(lat)), predicate="intersects")
    kmh = float(speed) * float(to_kmh)
    if len(holding) and 0 <= kmh <= 250:
        area = features[min(holding, key=lambda at: shapes[at].area)]["properties"]["name"]
        cells[int(datetime.fromisoformat(time).timestamp()) // 300 * 300, area].append((vehicle, kmh))

rows = [
    {
        "start": start,
        "area": area,
        "events": len(found),
        "vehicles": len({vehicle for vehicle, _ in found}),
        "mean_speed": statistics.fmean(speed for _, speed in found),
    }
    for (start, area), found in sorted(cells.items())
]
json.dump(rows, sys.stdout)
