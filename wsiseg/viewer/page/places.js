// Regions, hot spots and unreadable areas. Each is { kind, name, colour, box, rings }.

import { overlap } from "./boxes.js";
import { strokeCased, trace } from "./outlines.js";

const NAMED_FROM_PX = 70;
const MOST_NAMES = 60;

function drawName(context, camera, { name, box, colour }) {
  const [left, top, width] = camera.rectangle(box);
  context.font = "600 12px system-ui, sans-serif";
  const length = Math.min(context.measureText(name).width, 240) + 14;
  const start = left + (width - length) / 2;
  context.fillStyle = colour;
  context.beginPath();
  context.roundRect(start, top - 10, length, 20, 10);
  context.fill();
  context.fillStyle = "white";
  context.fillText(name, start + 7, top + 4, length - 14);
}

export function drawPlaces(context, camera, places) {
  const [view, origin, scale] = [camera.box, camera.toScreen(0, 0), camera.scale];
  const seen = places.filter(({ box }) => overlap(box, view));
  for (const { rings, colour } of seen) {
    const path = new Path2D();
    rings.forEach((ring) => trace(path, ring, origin, scale));
    strokeCased(context, path, colour, 2, "white");
  }
  const named = seen.filter(({ name, box }) => name && (seen.length === 1 || (box[2] - box[0]) * scale[0] > NAMED_FROM_PX));
  named.slice(0, MOST_NAMES).forEach((place) => drawName(context, camera, place));
}
