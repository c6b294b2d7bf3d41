// The batch's slides, with a search and filters. The next slide is the next one in this list.

import { addressOf } from "./address.js";
import { badge, byId, count, element } from "./dom.js";

const STATUSES = { failed: "Failed", empty: "No nuclei", pending: "Waiting" };
const VERDICTS = { accepted: "✓ Accepted", rejected: "✕ Rejected" };
const FILTERS = {
  all: () => true,
  open: (slide) => slide.version && !slide.verdict,
  flagged: (slide) => slide.rank,
};

const worstFirst = ({ rank: a }, { rank: b }) => (a && b ? a[0] - b[0] || a[1] - b[1] : !a - !b);

export function badgesOf(slide) {
  return [
    slide.verdict && badge(slide.verdict, VERDICTS[slide.verdict]),
    slide.status in STATUSES && badge(slide.status, STATUSES[slide.status]),
    ...slide.flags.map(({ name, level }) => badge(level, name)),
  ].filter(Boolean);
}

function itemOf(slide) {
  const src = `slides/${encodeURIComponent(slide.id)}/thumbnail?${slide.version}`;
  const picture = slide.version ? element("img", { loading: "lazy", alt: "", src }) : element("span");
  picture.className = "thumbnail";
  const facts = [slide.case, slide.nuclei !== null && `${count(slide.nuclei)} nuclei`].filter(Boolean).join(" · ");
  const cut = slide.name.lastIndexOf("/") + 1;
  const words = element(
    "span",
    {},
    cut > 0 && element("span", { className: "quiet folder" }, slide.name.slice(0, cut)),
    element("span", { className: "name" }, slide.name.slice(cut)),
    element("span", { className: "quiet" }, facts),
    element("span", { className: "badges" }, ...badgesOf(slide)),
  );
  return element("li", {}, element("a", { href: addressOf(slide.id) }, picture, words));
}

export class SlideList {
  /** In the order of the list. */
  slides = [];
  #batch = { name: "", slides: [] };
  #current = null;
  #filter = FILTERS.all;
  /** { node, text } by id, where `text` is the slide that the node was built from. */
  #items = new Map();

  constructor() {
    byId("search").oninput = () => this.#refresh();
    for (const button of byId("filters").children) {
      button.onclick = () => {
        for (const other of byId("filters").children) other.ariaPressed = other === button;
        this.#filter = FILTERS[button.value];
        this.show(this.#batch);
      };
    }
  }

  show(batch) {
    this.#batch = batch;
    byId("batch-name").textContent = batch.name;
    this.slides = this.#filter === FILTERS.flagged ? batch.slides.toSorted(worstFirst) : batch.slides;
    const earlier = this.#items;
    this.#items = new Map();
    for (const slide of this.slides) {
      const [item, text] = [earlier.get(slide.id), JSON.stringify(slide)];
      const node = item?.text === text ? item.node : itemOf(slide);
      if (item && item.node !== node) item.node.replaceWith(node);
      this.#items.set(slide.id, { node, text });
    }
    const nodes = [...this.#items.values()].map(({ node }) => node);
    const standing = [...byId("slides").children];
    const isSame = nodes.length === standing.length && nodes.every((node, index) => node === standing[index]);
    if (!isSame) byId("slides").replaceChildren(...nodes);
    this.#showProgress();
    this.#refresh();
  }

  setVerdict(id, verdict) {
    const slides = this.#batch.slides.map((slide) => (slide.id === id ? { ...slide, verdict } : slide));
    this.show({ ...this.#batch, slides });
  }

  setCurrent(id) {
    this.#current = id;
    this.#refresh();
    this.#items.get(id)?.node.scrollIntoView({ block: "nearest" });
  }

  /** The listed slide after the current one, or before it if `step` is -1. */
  neighbour(step) {
    const ordered = step > 0 ? this.slides : this.slides.toReversed();
    const rest = ordered.slice(ordered.findIndex(({ id }) => id === this.#current) + 1);
    return rest.find(({ id }) => !this.#items.get(id).node.hidden);
  }

  #showProgress() {
    const total = (test) => this.slides.filter(test).length;
    const [ready, reviewed] = [total((slide) => slide.version), total((slide) => slide.verdict)];
    const waiting = total((slide) => slide.status === "pending");
    const words = `${count(reviewed)} of ${count(ready)} reviewed`;
    byId("batch-progress").textContent = waiting ? `${words}, ${count(waiting)} waiting` : words;
    Object.assign(byId("batch-bar"), { max: ready || 1, value: reviewed });
  }

  #refresh() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    for (const slide of this.slides) {
      const flags = slide.flags.map(({ name }) => name);
      const text = [slide.name, slide.case, slide.status, slide.verdict, ...flags].join(" ").toLowerCase();
      const { node } = this.#items.get(slide.id);
      node.hidden = !(this.#filter(slide) && words.every((word) => text.includes(word)));
      node.firstChild.ariaCurrent = slide.id === this.#current ? "true" : null;
    }
    byId("no-slides").hidden = [...this.#items.values()].some(({ node }) => !node.hidden);
    byId("previous").disabled = !this.neighbour(-1);
    byId("next").disabled = !this.neighbour(1);
  }
}
