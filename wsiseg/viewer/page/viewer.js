// Opens the slide that the address names, and keeps the page in step with the results folder.

import { addressOf, readAddress, writeAddress } from "./address.js";
import { UM_AT_1X } from "./camera.js";
import { byId, say } from "./dom.js";
import { showLegend } from "./legend.js";
import { SlideList } from "./list.js";
import { showChoices, showNucleus, showSummary, showTitle } from "./panel.js";
import { ReviewForm } from "./review.js";
import { askJson, CHANGED, Source } from "./server.js";
import { Stage } from "./stage.js";

const RUNNING_POLL_MS = 3000;
const RESTING_POLL_MS = 20000;
const PATIENCE_MS = 700;
// Browsers refuse to change the address very often.
const ADDRESS_MS = 150;

export class Viewer {
  list = new SlideList();
  stage = new Stage(() => this.#onDrawn());
  form = new ReviewForm({ onSaved: (slide) => this.#onReviewed(slide), onFinished: () => this.step(1) });
  /** The slide on show, as the server describes it. */
  slide = null;
  /** Counts the slides opened, so that an answer about an earlier one is dropped. */
  #visit = 0;
  #source = null;
  #colouring = null;
  /** The colouring that the reviewer chose. It lasts from slide to slide. */
  #preferred = null;
  #addressTimer = null;
  #isCutOff = false;

  async start() {
    addEventListener("hashchange", () => this.#follow());
    if (readAddress().id) this.#follow();
    await this.#poll();
  }

  async #poll() {
    try {
      if (!document.hidden || !this.list.slides.length) this.#onBatch(await askJson("batch"));
      if (this.#isCutOff) this.#open(readAddress());
      this.#isCutOff = false;
    } catch (error) {
      this.#isCutOff = true;
      say("trouble", error.message);
    }
    const { slides } = this.list;
    const isRunning = !slides.length || slides.some(({ status }) => status === "pending");
    setTimeout(() => this.#poll(), isRunning || this.#isCutOff ? RUNNING_POLL_MS : RESTING_POLL_MS);
  }

  #onBatch(batch) {
    this.list.show(batch);
    if (batch.problem) say("trouble", batch.problem);
    const listed = batch.slides.find(({ id }) => id === this.slide?.id);
    if (listed && (listed.version !== this.slide.version || listed.status !== this.slide.status))
      this.#open(readAddress());
    if (readAddress().id) return;
    const first = batch.slides.find((slide) => slide.version && !slide.verdict) ?? batch.slides[0];
    if (first) location.replace(addressOf(first.id));
    else this.stage.clear("This folder has no slides yet.");
  }

  #follow() {
    const address = readAddress();
    clearTimeout(this.#addressTimer);
    byId("batch").classList.remove("open");
    if (address.id === this.slide?.id && this.stage.camera) this.#goTo(address);
    else if (address.id) this.#open(address);
  }

  #goTo({ place, colouring }) {
    const offered = this.stage.scene.colourings.map(({ name }) => name);
    this.stage.jump((camera) => place ?? camera.fitting(camera.bounds));
    this.#colour([colouring, this.#preferred].find((name) => offered.includes(name)) ?? offered[0]);
  }

  /** Show no slide, but a notice. */
  #blank(notice, isBusy) {
    this.#source?.close();
    this.#colouring = null;
    clearTimeout(this.#addressTimer);
    this.stage.clear(notice, isBusy);
    say("trouble", null);
    showChoices(null);
    showNucleus();
  }

  async #open(address) {
    const visit = ++this.#visit;
    this.slide = null;
    this.#blank(null, true);
    this.form.show(null);
    this.list.setCurrent(address.id);
    const slide = await askJson(`slides/${encodeURIComponent(address.id)}`).catch((error) => error);
    if (visit !== this.#visit) return;
    this.slide = slide instanceof Error ? null : slide;
    showSummary(this.slide);
    this.form.show(this.slide);
    if (slide.version) await this.#openScene(address, visit);
    else this.#blank(slide.message);
  }

  async #openScene(address, visit) {
    const { stage } = this;
    const onError = (error) => {
      // What a dropped tunnel lost is fetched when the server next answers.
      this.#isCutOff ||= error.isCutOff;
      if (!stage.camera) this.#blank(error.message);
      else if (error.status === CHANGED) this.#onChanged(error);
      else say("trouble", error.message);
    };
    const source = (this.#source = new Source(this.slide, () => stage.redraw(), onError));
    const explain = () => visit === this.#visit && say("notice", "Checking that this is the slide that was analysed…");
    const patience = setTimeout(explain, PATIENCE_MS);
    await source.load("scene", async (response) => {
      const scene = await response.json();
      stage.show(scene, source);
      showChoices(scene, (place) => this.visit(place));
      this.#goTo(address);
    });
    clearTimeout(patience);
  }

  /** New results are opened at the same place. A changed slide is taken away. */
  async #onChanged(error) {
    const [shown, visit] = [this.slide, this.#visit];
    this.#blank(error.message);
    const now = await askJson(`slides/${encodeURIComponent(shown.id)}`).catch(() => shown);
    if (visit === this.#visit && now.version !== shown.version) this.#open(readAddress());
  }

  #onReviewed(slide) {
    const verdict = slide.review?.verdict ?? null;
    this.list.setVerdict(slide.id, verdict);
    if (slide.problem) say("trouble", slide.problem);
    if (slide === this.slide) showTitle({ ...slide, verdict });
  }

  #onDrawn() {
    const { place } = this.stage.camera;
    byId("magnification").value = `${+(UM_AT_1X / place.um).toPrecision(2)}×`;
    showLegend(this.stage);
    clearTimeout(this.#addressTimer);
    const { id } = this.slide;
    // A new address must not be written over in the moment before its `hashchange` arrives.
    const { hash } = location;
    const write = () => location.hash === hash && readAddress().id === id && writeAddress(id, place, this.#colouring);
    this.#addressTimer = setTimeout(write, ADDRESS_MS);
  }

  #colour(name) {
    if (name === this.#colouring) return;
    byId("colouring").value = this.#colouring = name;
    this.stage.redraw();
    this.#source.load(`colouring?${new URLSearchParams({ by: name })}`, async (response) => {
      const colouring = await response.json();
      if (name === this.#colouring) this.stage.colour(colouring);
    });
  }

  prefer(colouring) {
    this.#preferred = colouring;
    this.#colour(colouring);
  }

  /** Open the next slide of the list, or with -1 the one before. */
  step(direction) {
    const slide = this.list.neighbour(direction);
    if (slide) location.assign(addressOf(slide.id));
  }

  visit(place) {
    if (place) this.stage.glide((camera) => camera.fitting(place.box, 1.25));
  }

  /** Show the row of the nucleus at a point of the screen. Without a point, show none. */
  choose(...point) {
    const nucleus = this.stage.choose(...point);
    if (!nucleus) showNucleus();
    else if (!nucleus.id) showNucleus("Missed nucleus", [["Labelled, but not found", ""]]);
    else {
      this.#source.load(`nuclei/${nucleus.id}?box=${nucleus.box.map(Math.round)}`, async (response) => {
        const { row } = await response.json();
        if (nucleus === this.stage.chosen) showNucleus(`Nucleus ${nucleus.id}`, row);
      });
    }
  }
}
