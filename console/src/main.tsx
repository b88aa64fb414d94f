import "leaflet/dist/leaflet.css";
import "uplot/dist/uPlot.min.css";
import "./style.css";
import "./ui/style.css";
import "./map/style.css";
import "./signals/style.css";
import "./alerts/style.css";
import "./correlations/style.css";
import "./sql/style.css";
import "./operations/style.css";
import { render } from "preact";
import { App } from "./app";

render(<App />, document.body);
