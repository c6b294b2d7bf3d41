// One nucleus is { id, kind, x, y, box, points }. `kind` indexes the colours; `points` are x, y, x, y… in level 0.

import { boxAround } from "./boxes.js";

const CASING = "rgba(10, 10, 30, 0.45)";
const FILL_OPACITY = 0.5;
const STEPS_PER_PX = 4;

/** Read what wsiseg/viewer/packing.py writes. */
export function unpack(buffer) {
  let offset = 0;
  const take = (Type, length) => {
    const array = new Type(buffer, offset, length);
    offset += array.byteLength;
    return array;
  };
  const [count] = take(Int32Array, 1);
  const [ids, kinds, centres, starts] = [count, count, 2 * count, count + 1].map((length) => take(Int32Array, length));
  const steps = take(Int16Array, 2 * starts[count]);
  const everyPoint = new Float32Array(steps.length);
  return Array.from(ids, (id, index) => {
    const [first, end] = [2 * starts[index], 2 * starts[index + 1]];
    for (let i = first; i < end; i++) everyPoint[i] = centres[2 * index + (i % 2)] + steps[i] / STEPS_PER_PX;
    const points = everyPoint.subarray(first, end);
    return { id, kind: kinds[index], x: centres[2 * index], y: centres[2 * index + 1], box: boxAround(points), points };
  });
}

/** Add a ring to a path. Level-0 (0, 0) lies at `origin`, and `scale` is pixels per level-0 pixel. */
export function trace(path, points, [left, top], [scaleX, scaleY]) {
  path.moveTo(left + points[0] * scaleX, top + points[1] * scaleY);
  for (let i = 2; i < points.length; i += 2) path.lineTo(left + points[i] * scaleX, top + points[i + 1] * scaleY);
}

/** Stroke a path over a wider line, which sets it off from any background. */
export function strokeCased(context, path, colour, width, casing = CASING) {
  Object.assign(context, { lineJoin: "round", strokeStyle: casing, lineWidth: width + 1.6 });
  context.stroke(path);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.stroke(path);
}

/** `style` has the `colours`, the `hidden` kinds, whether to `fill`, the line's `width` and whether it `isCased`. */
export function drawOutlines(context, nuclei, origin, scale, style) {
  Object.assign(context, { lineJoin: "bevel", lineWidth: style.width });
  // A path for each nucleus is drawn faster than one large path for each colour.
  for (const { kind, points } of nuclei) {
    if (style.hidden.has(kind)) continue;
    const path = new Path2D();
    trace(path, points, origin, scale);
    context.fillStyle = context.strokeStyle = style.colours[kind];
    if (style.fill) {
      context.globalAlpha = FILL_OPACITY;
      context.fill(path);
      context.globalAlpha = 1;
    }
    if (style.isCased) strokeCased(context, path, style.colours[kind], style.width);
    else context.stroke(path);
  }
}

/** Whether a ring holds a point, by counting the edges that a ray from it crosses. */
export function holds(points, x, y) {
  let isInside = false;
  for (let i = 2; i < points.length; i += 2) {
    const [x0, y0, x1, y1] = points.subarray(i - 2, i + 2);
    if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) isInside = !isInside;
  }
  return isInside;
}
