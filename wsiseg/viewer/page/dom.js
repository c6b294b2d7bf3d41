// Building the page. Text is only ever added as text.

export const byId = (id) => document.getElementById(id);

/** A new element with some properties. Children that are false or null are left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Fill a <dl> with [title, value] pairs. */
export function fillList(list, pairs) {
  const line = ([title, value]) => element("div", {}, element("dt", {}, title), element("dd", {}, value));
  list.replaceChildren(...pairs.map(line));
}

/** Show a line of text, or hide its element if there is none. */
export function say(id, text) {
  Object.assign(byId(id), { textContent: text ?? "", hidden: !text });
}

export const badge = (kind, text) => element("span", { className: `badge ${kind}` }, text);
export const count = (number) => number.toLocaleString("en");
