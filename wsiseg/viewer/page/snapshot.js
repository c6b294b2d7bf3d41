// The view as a PNG, above a caption with the slide's name, the place and the legend.

import { element } from "./dom.js";
import { legendOf } from "./legend.js";

const LINE_PX = 22;
const MARGIN_PX = 12;
const GAP_PX = 16;
const FONT = "13px system-ui, sans-serif";

/** The legend as pieces of one line: each has a text, and may have colours before it. */
function pieces({ title, ramp, kinds, areas }) {
  const marks = [...kinds.filter(({ isShown }) => isShown), ...areas];
  return [
    ...(title ? [{ text: `${title}:` }] : []),
    ...(ramp ? [{ text: ramp.ends[0] }, { text: ramp.ends[1], colours: ramp.colours, width: 128 }] : []),
    ...marks.map(({ label, colour }) => (colour ? { text: label, colours: [colour], width: 12 } : { text: label })),
  ];
}

/** Give each piece its `left` and `line`, wrapping at `width`. */
function layOut(context, pieces, width) {
  let [left, line] = [MARGIN_PX, 2];
  context.font = FONT;
  return pieces.map((piece) => {
    const length = (piece.colours ? piece.width + 6 : 0) + context.measureText(piece.text).width + GAP_PX;
    if (left + length > width) [left, line] = [MARGIN_PX, line + 1];
    left += length;
    return { ...piece, left: left - length, line };
  });
}

function drawPiece(context, { text, colours, width, left, line }) {
  const baseline = line * LINE_PX;
  colours?.forEach((colour, index) => {
    context.fillStyle = colour;
    context.fillRect(left + (width * index) / colours.length, baseline - 11, width / colours.length, 12);
  });
  if (colours) context.strokeRect(left, baseline - 11, width, 12);
  context.fillStyle = "#1d2430";
  context.fillText(text, colours ? left + width + 6 : left, baseline);
}

export function saveSnapshot(stage, slideName) {
  const { width, height, ratio } = stage.screen;
  const [x, y] = [stage.camera.place.x, stage.camera.place.y].map(Math.round);
  const canvas = element("canvas");
  const context = canvas.getContext("2d");
  const heading = { text: `${slideName} at x ${x}, y ${y} px`, left: MARGIN_PX, line: 1 };
  const caption = [heading, ...layOut(context, pieces(legendOf(stage)), width)];
  canvas.width = stage.canvas.width;
  canvas.height = stage.canvas.height + (caption.at(-1).line * LINE_PX + MARGIN_PX) * ratio;
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(stage.canvas, 0, 0);
  context.setTransform(ratio, 0, 0, ratio, 0, height * ratio);
  Object.assign(context, { font: FONT, strokeStyle: "#5b6575" });
  caption.forEach((piece) => drawPiece(context, piece));
  canvas.toBlob((blob) => {
    const link = element("a", { href: URL.createObjectURL(blob), download: `${slideName} ${x} ${y}.png` });
    link.click();
    URL.revokeObjectURL(link.href);
  });
}
