// The scale bar is drawn into the view, so that a saved or printed picture has it.

const LONGEST_PX = 150;
const MARGIN_PX = 12;

function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [5, 2, 1].find((step) => step * power <= value) * power;
}

/** Gives the bar's label. */
export function drawScaleBar(context, { place, screen }) {
  const um = roundDown(LONGEST_PX * place.um);
  const length = um / place.um;
  const label = um >= 1000 ? `${um / 1000} mm` : `${um} µm`;
  const top = screen.height - MARGIN_PX - 36;
  context.save();
  context.fillStyle = "#fffffff2";
  context.beginPath();
  context.roundRect(MARGIN_PX, top, length + 20, 36, 8);
  context.fill();
  Object.assign(context, { fillStyle: "#1d2430", font: "12px system-ui, sans-serif", textAlign: "center" });
  context.fillRect(MARGIN_PX + 10, top + 24, length, 4);
  context.fillText(label, MARGIN_PX + 10 + length / 2, top + 18);
  context.restore();
  return label;
}
