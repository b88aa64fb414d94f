"""The vehicle positions of GTFS-Realtime files, as the standard's own bindings read them."""

import json
import sys
from pathlib import Path

from google.transit.gtfs_realtime_pb2 import FeedMessage

rows = set()
for path in sys.argv[1:]:
    for entity in FeedMessage.FromString(Path(path).read_bytes()).entity:
        fix, place = entity.vehicle, entity.vehicle.position
        speed = place.speed if place.HasField("speed") else None
        rows.add((fix.vehicle.id or fix.vehicle.label, fix.timestamp, place.latitude, place.longitude, speed))
print(json.dumps(sorted(rows)))
