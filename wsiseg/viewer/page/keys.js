// The keyboard. A binding is [its keys, what it does in words, a function of the key's index].

import { byId, element, fillList } from "./dom.js";

const SHOWN_AS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

export function bindKeys(bindings) {
  const caps = (keys) => element("span", {}, ...keys.map((key) => element("kbd", {}, SHOWN_AS[key] ?? key)));
  fillList(
    byId("key-list"),
    bindings.map(([keys, words]) => [words, caps(keys)]),
  );

  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").open) return;
    const isTyping = event.target.matches("input:not([type=checkbox])");
    if (isTyping && event.key === "Escape") event.target.blur();
    if (isTyping || (event.target.matches("select") && event.key.startsWith("Arrow"))) return;
    // "=" shares its key with "+".
    const key = event.key === "=" ? "+" : event.key.length === 1 ? event.key.toUpperCase() : event.key;
    const [keys, , act] = bindings.find(([keys]) => keys.includes(key)) ?? [];
    if (!act) return;
    event.preventDefault();
    act(keys.indexOf(key));
  });
}
