// What is said about the slide on show: its title, figures and places, and the row of a chosen nucleus.

import { byId, element, fillList } from "./dom.js";
import { badgesOf } from "./list.js";

const MOST_PLACES = 1000;

export function showTitle(slide) {
  byId("slide-name").textContent = byId("slide-name").title = slide?.name ?? "";
  byId("slide-badges").replaceChildren(...(slide ? badgesOf(slide) : []));
}

export function showSummary(slide) {
  showTitle(slide);
  const item = ({ title, level, words }) => element("li", { className: level }, element("b", {}, title), words);
  byId("flags").replaceChildren(...(slide?.warnings ?? []).map(item));
  byId("summary").hidden = !slide?.figures.length;
  fillList(byId("figures"), slide?.figures ?? []);
}

/** What the scene offers. With null, nothing. */
export function showChoices(scene, onPlace) {
  byId("display").hidden = !scene;
  byId("save").disabled = !scene;
  byId("colouring").replaceChildren(...(scene?.colourings ?? []).map(({ name, title }) => new Option(title, name)));
  const places = (scene?.places ?? []).slice(0, MOST_PLACES);
  const button = (place) => element("button", { onclick: () => onPlace(place) }, place.name);
  byId("places").replaceChildren(...places.map((place) => element("li", {}, button(place))));
  byId("go-to").hidden = !places.length;
  byId("show-places").parentElement.hidden = !places.length;
}

/** With no arguments, hide the row. */
export function showNucleus(title, row = []) {
  byId("nucleus").hidden = !title;
  byId("nucleus-name").textContent = title ?? "";
  fillList(byId("nucleus-row"), row);
  if (title) {
    byId("panel").classList.add("open");
    byId("panel").scrollTop = 0;
  }
}
