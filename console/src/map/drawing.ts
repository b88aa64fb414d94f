// The Leaflet map. Pipes, places and outlines each have a canvas, so that a change redraws only its own.
import L from "leaflet";
import type { About, Place, ViewMap } from "../api/types";
import { INK } from "../ui/theme";
import { type Look, tile } from "./looks";
import type { Scene } from "./scene";

export interface Handlers {
  pick: (key?: string) => void;
  hover: (key?: string) => void;
  /** The user has moved the map to `y,x,zoom`. */
  move: (position: string) => void;
}

/** More signs than this would hide the map, and more names each other. */
const MOST_FLAGS = 150;
const MOST_NAMES = 20;
/** With more places than this, borders take longer to draw than the places, and cover them. */
const CROWD = 1500;

/** Leaflet reads a string as HTML, so all text goes in as an element. */
function element(className: string, text: string): HTMLElement {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

export class Drawing {
  private readonly map: L.Map;
  private readonly shapes = new Map<string, { shape: L.Polygon | L.CircleMarker; look?: Look | null }>();
  private readonly fills = new Map<Look, string>();
  private readonly flags = L.layerGroup();
  private readonly outlines = L.layerGroup();
  private readonly overlay: L.Renderer;
  private readonly bounds = L.latLngBounds([]);
  private readonly observer: ResizeObserver;
  private readonly opacity: number;
  private flagged = "";
  private radius = 6;
  private position?: string;
  private placing = false;

  constructor(
    container: HTMLElement,
    data: ViewMap,
    basemap: About["basemap"],
    private readonly on: Handlers,
  ) {
    this.map = L.map(container, {
      crs: data.geographic ? L.CRS.EPSG3857 : L.CRS.Simple,
      minZoom: data.geographic ? 1 : -24,
      maxZoom: 24,
      zoomSnap: 0,
      zoomControl: false,
      trackResize: false,
      attributionControl: false,
    });
    L.control.zoom({ position: "topright" }).addTo(this.map);
    const tiled = data.geographic && basemap;
    this.opacity = tiled ? 0.72 : 1;
    if (tiled) {
      L.tileLayer(basemap.url, { maxZoom: 24, maxNativeZoom: 19, referrerPolicy: "origin" }).addTo(this.map);
      const credit = new L.Control({ position: "bottomright" });
      credit.onAdd = () => element("leaflet-control-attribution", basemap.attribution);
      credit.addTo(this.map);
    }
    const canvas = (pane: string, zIndex: number, pointerEvents: string) => {
      Object.assign(this.map.createPane(pane).style, { zIndex, pointerEvents });
      return L.canvas({ pane, tolerance: data.features.some((place) => place.geometry?.type === "Point") ? 5 : 0 });
    };
    const [pipes, places] = [canvas("pipes", 390, "none"), canvas("places", 400, "auto")];
    this.overlay = canvas("outlines", 410, "none");
    const all = L.featureGroup(data.features.flatMap((place) => this.layerOf(place, pipes, places) ?? []));
    all.on("click", (event) => {
      L.DomEvent.stop(event);
      on.pick(event.propagatedFrom.feature.id);
    });
    all.on("mouseover", (event) => on.hover(event.propagatedFrom.feature.id));
    all.on("mouseout", () => on.hover());
    this.map.on("click", () => on.pick());
    this.map.on("moveend", () => this.placing || this.moved());
    this.place();
    for (const layer of [all, this.flags, this.outlines]) layer.addTo(this.map);
    this.observer = new ResizeObserver(() => this.place());
    this.observer.observe(container);
  }

  private layerOf({ id, geometry }: Place, pipes: L.Renderer, renderer: L.Renderer): L.Layer | undefined {
    if (!geometry) return;
    if (geometry.type === "MultiLineString") {
      const options = {
        renderer: pipes,
        color: "#9fb1c1",
        weight: geometry.coordinates.length > CROWD ? 1 : 2,
        interactive: false,
      };
      return L.polyline(L.GeoJSON.coordsToLatLngs(geometry.coordinates, 1), options);
    }
    const options = { renderer, stroke: false, fill: false };
    const shape =
      geometry.type === "Point"
        ? L.circleMarker([geometry.coordinates[1]!, geometry.coordinates[0]!], options)
        : L.polygon(L.GeoJSON.coordsToLatLngs(geometry.coordinates, 2), options);
    this.bounds.extend(shape instanceof L.Polygon ? shape.getBounds() : shape.getLatLng());
    this.shapes.set(String(id), { shape });
    return Object.assign(shape, { feature: { id: String(id) } });
  }

  private moved() {
    const { lat, lng } = this.map.getCenter();
    this.position = [lat.toPrecision(9), lng.toPrecision(9), this.map.getZoom().toFixed(2)].map(Number).join();
    this.on.move(this.position);
  }

  private place() {
    this.placing = true;
    this.map.invalidateSize({ animate: false });
    const [y, x, zoom] = this.position?.split(",").map(Number) ?? [];
    if ([y, x, zoom].every(Number.isFinite)) this.map.setView([y!, x!], zoom, { animate: false });
    else if (!this.bounds.isValid()) this.map.setView([0, 0], 1);
    else {
      // On a wide map, it keeps clear of the legend.
      const wide = this.map.getSize().x > 800;
      const maxZoom = this.map.options.crs === L.CRS.Simple ? 16 : 18;
      this.map.fitBounds(this.bounds, {
        paddingTopLeft: [wide ? 230 : 20, 32],
        paddingBottomRight: [wide ? 70 : 20, 44],
        maxZoom,
        animate: false,
      });
    }
    this.placing = false;
  }

  /** Goes to `y,x,zoom`, or without that, shows everything. */
  moveTo(position?: string) {
    if (position === this.position) return;
    this.position = position;
    this.place();
  }

  private fill(look: Look): string {
    if (!look.pattern) return look.colour;
    // Leaflet passes `fillColor` to the canvas as it is, so a pattern does as well as a colour.
    const pattern = () => tile(look).getContext("2d")!.createPattern(tile(look), "repeat") as unknown as string;
    if (!this.fills.has(look)) this.fills.set(look, pattern());
    return this.fills.get(look)!;
  }

  show(scene: Scene) {
    const crowded = scene.looks.size > CROWD;
    const radius = crowded ? 2.5 : scene.looks.size > 200 ? 4.5 : 7;
    const resized = radius !== this.radius;
    this.radius = radius;
    for (const [key, entry] of this.shapes) {
      const look = scene.looks.get(key) ?? null;
      if (look === entry.look && !resized) continue;
      entry.look = look;
      const { shape } = entry;
      const node = shape instanceof L.CircleMarker;
      shape.options.interactive = look !== null;
      if (node) shape.setRadius(look ? radius : this.shapes.size > CROWD ? 1 : 2);
      if (!look) {
        shape.setStyle({ fill: true, fillColor: "#9fb1c1", fillOpacity: 1, stroke: false });
        continue;
      }
      shape.setStyle({
        fill: true,
        fillColor: this.fill(look),
        fillOpacity: node ? 1 : this.opacity,
        stroke: !crowded || (node && look.pattern !== undefined),
        color: node ? "#47586a" : look.pattern ? "#c5ced6" : "#ffffff",
        weight: 1,
      });
    }
    this.flag(scene);
  }

  private centre(key: string): L.LatLng | undefined {
    const shape = this.shapes.get(key)?.shape;
    return shape instanceof L.Polygon ? shape.getBounds().getCenter() : shape?.getLatLng();
  }

  private flag({ looks, leaders }: Scene) {
    const order = ["alarm", "affected", "fault"];
    const flagged = [...looks]
      .filter(([key, look]) => look.flag && this.shapes.has(key))
      .sort(([, a], [, b]) => order.indexOf(a.flag!) - order.indexOf(b.flag!))
      .slice(0, MOST_FLAGS);
    // Markers that stay the same keep their focus and their animation.
    const signature = JSON.stringify(flagged.map(([key, look]) => [key, look.label, leaders.get(key)]));
    if (signature === this.flagged) return;
    this.flagged = signature;
    this.flags.clearLayers();
    for (const [index, [key, look]] of flagged.entries()) {
      const sign = element(`sign ${look.flag}`, look.sign ?? "");
      sign.style.background = look.colour;
      if (index < MOST_NAMES) sign.append(element("name", key));
      const icon = L.divIcon({ html: sign, className: "flag", iconSize: [22, 22] });
      L.marker(this.centre(key)!, {
        icon,
        title: `${key}: ${look.label}`,
        zIndexOffset: -1000 * order.indexOf(look.flag!),
      })
        .on("click", () => this.on.pick(key))
        .addTo(this.flags);
      const leader = look.flag === "affected" && this.centre(leaders.get(key) ?? "");
      if (leader)
        this.flags.addLayer(
          L.polyline([leader, this.centre(key)!], {
            renderer: this.overlay,
            color: look.colour,
            weight: 2,
            dashArray: "5 6",
          }),
        );
    }
  }

  /** Outlines the chosen or hovered places boldly, and `near` ones lightly. */
  outline(bold: (string | undefined)[], near: string[]) {
    this.outlines.clearLayers();
    const add = (key: string | undefined, style: L.PathOptions) => {
      const { shape, look } = this.shapes.get(key ?? "") ?? {};
      const options = { renderer: this.overlay, color: INK, fill: false, ...style };
      if (shape instanceof L.Polygon) this.outlines.addLayer(L.polygon(shape.getLatLngs(), options));
      else if (shape)
        this.outlines.addLayer(
          L.circleMarker(shape.getLatLng(), { ...options, radius: look?.flag ? 17 : this.radius + 5 }),
        );
    };
    for (const key of near) add(key, { weight: 1.2, dashArray: "3 4" });
    for (const key of bold) {
      add(key, { weight: 7, color: "#ffffff" });
      add(key, { weight: 3 });
    }
  }

  remove() {
    this.observer.disconnect();
    this.map.off("moveend");
    // Leaflet would otherwise finish a zoom, and redraw its canvases, after they have gone.
    Object.assign(this.map, { _animatingZoom: false });
    this.map.eachLayer((layer) => layer instanceof L.Renderer && Object.assign(layer, { _redraw() {} }));
    this.map.remove();
  }
}
