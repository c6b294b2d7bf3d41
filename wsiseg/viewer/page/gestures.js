// Dragging, pinching, the wheel and clicks on the stage.

const CLICK_PX = 5;
const WHEEL_LINE_PX = 33;
const WHEEL_PX_TO_DOUBLE = 240;
// Browsers report a pinch on a touchpad as small turns of the wheel with Ctrl held.
const PINCH_PX_TO_DOUBLE = 70;

/** The middle of the pointers, and how far apart the first two are. */
function grip(pointers) {
  const [a, b = a] = pointers.values();
  return { left: (a[0] + b[0]) / 2, top: (a[1] + b[1]) / 2, span: Math.hypot(a[0] - b[0], a[1] - b[1]) };
}

export function listenForGestures(stage, onClick) {
  const { canvas } = stage;
  const pointers = new Map();
  let travelled = 0;

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
  });

  canvas.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = grip(pointers);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    const after = grip(pointers);
    travelled += Math.hypot(after.left - before.left, after.top - before.top);
    stage.jump((camera) => camera.panned(before.left - after.left, before.top - after.top));
    if (before.span && after.span)
      stage.jump((camera) => camera.zoomed(after.span / before.span, after.left, after.top));
  });

  canvas.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled < CLICK_PX) onClick(event.offsetX, event.offsetY);
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));

  canvas.addEventListener("dblclick", (event) => {
    stage.glide((camera) => camera.zoomed(event.shiftKey ? 0.5 : 2, event.offsetX, event.offsetY));
  });

  const onWheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_LINE_PX : 1);
    const factor = 2 ** (-pixels / (event.ctrlKey ? PINCH_PX_TO_DOUBLE : WHEEL_PX_TO_DOUBLE));
    stage.glide((camera) => camera.zoomed(factor, event.offsetX, event.offsetY));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
