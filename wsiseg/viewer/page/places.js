// Regions, hot spots and unreadable areas. Each is { kind, name, colour, box, rings }.

import { centreOf, overlap } from "./boxes.js";
import { strokeCased, trace } from "./outlines.js";

const NAMED_FROM_PX = 70;
const MOST_NAMES = 60;
// Of more places than this in view, the small ones are drawn as dots, which takes a fraction of the time.
const CROWD = 1000;
const DOT_BELOW_PX = 10;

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
  const widthOf = ({ box }) => (box[2] - box[0]) * scale[0];
  for (const place of seen) {
    const { rings, colour, box } = place;
    if (seen.length > CROWD && Math.max(widthOf(place), (box[3] - box[1]) * scale[1]) < DOT_BELOW_PX) {
      const [left, top] = camera.toScreen(...centreOf(box));
      context.fillStyle = colour;
      context.fillRect(Math.round(left) - 1, Math.round(top) - 1, 2, 2);
      continue;
    }
    const path = new Path2D();
    rings.forEach((ring) => trace(path, ring, origin, scale));
    strokeCased(context, path, colour, 2, "white");
  }
  const named = seen.filter((place) => seen.length === 1 || widthOf(place) > NAMED_FROM_PX);
  named.slice(0, MOST_NAMES).forEach((place) => drawName(context, camera, place));
}
