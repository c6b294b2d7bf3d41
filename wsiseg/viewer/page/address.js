// The address holds the slide, the place and the colouring, after its "#".

export const addressOf = (id) => `#${new URLSearchParams({ slide: id })}`;

export function readAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const [x, y, um] = ["x", "y", "um"].map((key) => parseFloat(parts.get(key)));
  const isPlace = [x, y, um].every(Number.isFinite) && um > 0;
  return { id: parts.get("slide"), place: isPlace ? { x, y, um } : null, colouring: parts.get("colour") };
}

/** Note the place, without adding to the browser's history. */
export function writeAddress(id, { x, y, um }, colouring) {
  const place = { x: +x.toFixed(1), y: +y.toFixed(1), um: +um.toPrecision(4) };
  history.replaceState(null, "", `${addressOf(id)}&${new URLSearchParams({ ...place, colour: colouring })}`);
}
