// A made-up city of hexagons, and traffic in it.
import type { Weir } from "./server";

export interface Area {
  name: string;
  lat: number;
  lon: number;
}

const RADIUS = 0.002;

/** Areas are named by row and column, from `0-0`. */
export function hexagons(rows: number, columns: number): Area[] {
  return Array.from({ length: rows * columns }, (_, index) => {
    const [row, column] = [Math.floor(index / columns), index % columns];
    return {
      name: `${row}-${column}`,
      lat: 1 + row * 1.5 * RADIUS,
      lon: 1 + (column + (row % 2) / 2) * Math.sqrt(3) * RADIUS,
    };
  });
}

export function writeAreas(weir: Weir, areas: Area[]) {
  const features = areas.map(({ name, lat, lon }) => {
    const corner = (angle: number) =>
      [lon + RADIUS * Math.sin(angle), lat + RADIUS * Math.cos(angle)].map((each) => Number(each.toFixed(7)));
    const ring = [0, 1, 2, 3, 4, 5, 0].map((side) => corner((-side * Math.PI) / 3));
    return { type: "Feature", properties: { name }, geometry: { type: "Polygon", coordinates: [ring] } };
  });
  weir.write("areas.geojson", JSON.stringify({ type: "FeatureCollection", features }));
}

export function trafficConfig(interval = "1h", { id = "name", vehicles = 2 } = {}): string {
  return `
    [streams.gps]
    columns = ["vehicle text", "time timestamp", "lat double", "lon double", "speed double"]
    key = "vehicle"
    time = "time"

    [views.traffic]
    kind = "traffic"
    input = "gps"
    interval = "${interval}"
    areas = { file = "areas.geojson", id = "${id}" }
    speed_unit = "km/h"
    reference = 50
    min_vehicles = ${vehicles}
  `;
}

export const HOTSPOTS = `
  [views.hotspots]
  kind = "lisa"
  input = "traffic"
  value = "indicator"
  permutations = 999
`;

/** The start of an hour of May 2024. */
export const hour = (index: number) => new Date(Date.UTC(2024, 4, 1, index)).toISOString().replace(".000", "");

export const hours = (count: number) => Array.from({ length: count }, (_, index) => hour(index));

/** CSV with a fix for each of the speeds that `speeds` gives for an area and the index of a time. */
export function fixes(areas: Area[], times: string[], speeds: (area: Area, step: number) => number[]): string {
  const rows = times.flatMap((time, step) =>
    areas.flatMap((area, index) =>
      speeds(area, step).map((speed, vehicle) => [`v${index}-${vehicle}`, time, area.lat, area.lon, speed].join()),
    ),
  );
  return `vehicle,time,lat,lon,speed\n${rows.join("\n")}\n`;
}

/** Serves one area, `0-0`, with three hours of traffic at 30, 40 and 50 km/h. */
export async function startVillage(weir: Weir, { sections = "", http = "", variables = {} } = {}) {
  const areas = hexagons(1, 1);
  writeAreas(weir, areas);
  weir.configure(trafficConfig() + sections, http);
  await weir.load(
    "gps",
    fixes(areas, hours(3), (_, step) => [30 + 10 * step, 30 + 10 * step]),
  );
  await weir.start(variables);
}
