// The legend says what is drawn now. It is { title, ramp, kinds, areas }, for the page and for saved pictures alike.

import { byId, element } from "./dom.js";
import { showsOutlines } from "./nuclei.js";

export function legendOf(stage) {
  const legend = { title: null, ramp: null, kinds: [], areas: [] };
  if (stage.shown.nuclei && stage.nuclei) {
    const { title, labels, colours, ramp, tableKinds } = stage.nuclei.colouring;
    const kinds = labels.map((label, kind) => ({
      label,
      kind,
      colour: colours[kind],
      isShown: !stage.hidden.has(kind),
    }));
    if (showsOutlines(stage)) Object.assign(legend, { title, ramp, kinds });
    else {
      const counted = kinds.slice(0, tableKinds).map((kind) => ({ ...kind, colour: null }));
      Object.assign(legend, {
        title: stage.density.facts?.title,
        ramp: stage.density.facts?.ramp,
        kinds: counted.length > 1 ? counted : [],
      });
    }
  }
  const places = new Map(stage.places.map(({ kind, colour }) => [kind, { label: kind, colour }]));
  legend.areas = [...places.values(), ...(stage.shown.leftOut ? stage.scene.leftOut : [])];
  return legend;
}

function swatch(colour, className) {
  const node = element("span", { className });
  node.style.background = colour;
  return node;
}

let shownLegend = null;

export function showLegend(stage) {
  const legend = legendOf(stage);
  if (JSON.stringify(legend) === shownLegend) return;
  shownLegend = JSON.stringify(legend);
  const { title, ramp, kinds, areas } = legend;

  const kindRow = ({ label, kind, colour, isShown }) => {
    const onchange = () => {
      const hidden = new Set(stage.hidden);
      if (!hidden.delete(kind)) hidden.add(kind);
      stage.hide(hidden);
    };
    const box = kinds.length > 1 && element("input", { type: "checkbox", checked: isShown, onchange });
    return element("label", {}, colour && swatch(colour, "swatch"), label, box);
  };
  const rows = [
    title && element("h2", {}, title),
    ramp && swatch(`linear-gradient(to right, ${ramp.colours})`, "ramp"),
    ramp && element("div", { className: "ends" }, ...ramp.ends.map((end) => element("span", {}, end))),
    ...kinds.map(kindRow),
    title && areas.length && element("hr"),
    ...areas.map(({ label, colour }) => element("label", {}, swatch(colour, "swatch area"), label)),
  ].filter(Boolean);
  byId("legend").replaceChildren(...rows);
  byId("legend").hidden = !rows.length;
}
