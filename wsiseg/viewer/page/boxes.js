// A box is [left, top, right, bottom].

export const intersect = (a, b) => [
  Math.max(a[0], b[0]),
  Math.max(a[1], b[1]),
  Math.min(a[2], b[2]),
  Math.min(a[3], b[3]),
];
export const union = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[2], b[2]), Math.max(a[3], b[3])];
export const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
export const grow = (box, margin) => [box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin];
export const centreOf = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];

/** The box around points given as x, y, x, y… */
export function boxAround(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (let i = 0; i < points.length; i += 2) {
    box[0] = Math.min(box[0], points[i]);
    box[1] = Math.min(box[1], points[i + 1]);
    box[2] = Math.max(box[2], points[i]);
    box[3] = Math.max(box[3], points[i + 1]);
  }
  return box;
}

/** The cells that a box touches in a grid laid from the origin, as { column, row, box }. */
export function cellsOf(box, width, height) {
  const cells = [];
  if (box[0] >= box[2] || box[1] >= box[3]) return cells;
  for (let row = Math.floor(box[1] / height); row * height < box[3]; row++) {
    for (let column = Math.floor(box[0] / width); column * width < box[2]; column++) {
      cells.push({ column, row, box: [column * width, row * height, (column + 1) * width, (row + 1) * height] });
    }
  }
  return cells;
}
