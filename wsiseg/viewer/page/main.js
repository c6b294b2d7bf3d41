// Joins the buttons, keys and gestures to the viewer.

import { UM_AT_1X } from "./camera.js";
import { byId } from "./dom.js";
import { listenForGestures } from "./gestures.js";
import { bindKeys } from "./keys.js";
import { saveSnapshot } from "./snapshot.js";
import { Viewer } from "./viewer.js";

const viewer = new Viewer();
const { stage, form } = viewer;

for (const layer of Object.keys(stage.shown)) {
  const box = byId(`show-${layer}`);
  box.checked = stage.shown[layer];
  box.onchange = () => {
    stage.shown[layer] = box.checked;
    stage.redraw();
  };
}

const magnifications = [...byId("zoom").querySelectorAll("button")];
for (const button of magnifications) {
  const placeFor = (camera) =>
    button.value === "fit" ? camera.fitting(camera.bounds) : { ...camera.goal, um: UM_AT_1X / button.value };
  button.onclick = () => stage.glide(placeFor);
}

byId("colouring").onchange = (event) => viewer.prefer(event.target.value);
byId("previous").onclick = () => viewer.step(-1);
byId("next").onclick = () => viewer.step(1);
byId("save").onclick = () => saveSnapshot(stage, viewer.slide.name);
byId("drop-nucleus").onclick = () => viewer.choose();
byId("show-keys").onclick = () => byId("keys").showModal();

const DRAWERS = ["batch", "panel"];

/** Open or close one drawer of a narrow screen, and close the other. */
function toggleDrawer(chosen) {
  for (const id of DRAWERS) byId(id).classList.toggle("open", id === chosen && !byId(id).classList.contains("open"));
}

for (const id of DRAWERS) byId(`show-${id}`).onclick = () => toggleDrawer(id);
byId("view").addEventListener("pointerdown", () => toggleDrawer(null));

function nextColouring() {
  const { options, selectedIndex } = byId("colouring");
  if (options.length) viewer.prefer(options[(selectedIndex + 1) % options.length].value);
}

/** By less than half a screen, so that stepping along a slide passes over nothing. */
function pan(direction) {
  const [right, down] = [
    [-1, 0],
    [1, 0],
    [0, -1],
    [0, 1],
  ][direction];
  stage.glide((camera) => camera.panned(0.4 * right * camera.screen.width, 0.4 * down * camera.screen.height));
}

const click = (id) => () => byId(id).click();

bindKeys([
  [["A"], "Accept the slide", () => form.decide("accepted")],
  [["R"], "Reject it, and write a note", () => form.decide("rejected")],
  [["T"], "Write a note", () => byId("note").focus()],
  [["U"], "Withdraw the review", () => form.decide(null)],
  [["N", "P"], "Next and previous slide", (index) => viewer.step(index ? -1 : 1)],
  [["O"], "Outlines or density on and off", click("show-nuclei")],
  [["F"], "Fill the outlines", click("show-fill")],
  [["C"], "Next colouring", nextColouring],
  [["L"], "Left-out areas", click("show-leftOut")],
  [["G"], "Regions and hot spot", click("show-places")],
  [["H"], "Go to the hot spot", () => viewer.visit(stage.scene?.places.find(({ kind }) => kind === "Hot spot"))],
  [["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], "Move", pan],
  [["+", "-"], "Zoom in and out", (index) => stage.glide((camera) => camera.zoomed(index ? 0.5 : 2))],
  [[..."012345"], "Whole slide, then 2.5× to 40×", (index) => magnifications[index].click()],
  [["S"], "Save the view as a PNG", click("save")],
  [["Escape"], "Close the nucleus's row", () => viewer.choose()],
  [["?"], "These keys", click("show-keys")],
]);
listenForGestures(stage, (left, top) => viewer.choose(left, top));
viewer.start();
