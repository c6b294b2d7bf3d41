// Accepting or rejecting the slide on show. A verdict is saved at once, and its note when that is left.

import { byId, say } from "./dom.js";
import { askJson } from "./server.js";

const VERBS = { accepted: "Accepted", rejected: "Rejected" };

function signed({ verdict, reviewer, time }) {
  const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return `${VERBS[verdict]}${reviewer && ` by ${reviewer}`}, ${when}.`;
}

function stateOf({ review, earlierReview, damage, noReviewBecause }) {
  if (review) {
    const effect = review.verdict === "rejected" ? "It is left out of pooled figures." : "";
    return [signed(review), effect, noReviewBecause].filter(Boolean).join(" ");
  }
  if (noReviewBecause || damage) return noReviewBecause ?? damage;
  if (earlierReview)
    return `Not reviewed since its nuclei changed. Before: ${signed(earlierReview)} ${earlierReview.note}`;
  return "Not reviewed.";
}

export class ReviewForm {
  #slide = null;
  /** The verdict as the reviewer last gave it, which the server may not have yet. */
  #verdict = null;
  /** Saves are made one after another, so that the last word stands. Resolves to whether the last one worked. */
  #saved = Promise.resolve(true);
  #unsaved = 0;
  /** Notes that have no verdict yet, by slide. */
  #drafts = new Map();
  /** Why a review was not saved, by slide. It stays on show, whichever slide is open, until that review is saved. */
  #failures = new Map();

  constructor({ onSaved, onFinished }) {
    const note = byId("note");
    this.onSaved = onSaved;
    byId("accept").onclick = () => this.decide(this.#verdict === "accepted" ? null : "accepted");
    byId("reject").onclick = () => this.decide(this.#verdict === "rejected" ? null : "rejected");
    note.onchange = () => (this.#verdict ? this.#save() : this.#drafts.set(this.#slide.id, note.value));
    byId("review").onsubmit = async (event) => {
      event.preventDefault();
      note.blur();
      if (!this.#verdict) say("review-state", "Accept (A) or reject (R) the slide to save this note.");
      else if (await this.#saved) onFinished();
    };
    addEventListener("beforeunload", (event) => {
      const isTyping = document.activeElement === note && note.value !== (this.#slide.review?.note ?? "");
      if (this.#unsaved || isTyping) event.preventDefault();
    });
  }

  /** With null, there is nothing to review. */
  show(slide) {
    byId("note").blur();
    this.#slide = slide;
    this.#verdict = slide?.review?.verdict ?? null;
    byId("note").value = slide?.review?.note ?? this.#drafts.get(slide?.id) ?? "";
    byId("review-fields").disabled = !slide || Boolean(slide.noReviewBecause);
    this.#showState(slide && stateOf(slide));
  }

  /** Null withdraws the review. */
  decide(verdict) {
    if (byId("review-fields").disabled) return;
    this.#verdict = verdict;
    this.#save();
    if (verdict === "rejected") byId("note").focus();
  }

  #showState(text) {
    const state = byId("review-state");
    byId("accept").ariaPressed = this.#verdict === "accepted";
    byId("reject").ariaPressed = this.#verdict === "rejected";
    state.textContent = [text, ...this.#failures.values()].filter(Boolean).join(" ");
    state.classList.toggle("unsaved", this.#failures.size > 0);
    if (this.#slide?.review?.note) state.dataset.note = this.#slide.review.note;
    else delete state.dataset.note;
  }

  #save() {
    const [slide, body] = [this.#slide, JSON.stringify({ verdict: this.#verdict, note: byId("note").value })];
    const address = `slides/${encodeURIComponent(slide.id)}/${slide.version}/review`;
    this.#drafts.set(slide.id, byId("note").value);
    this.#showState("Saving…");
    this.#unsaved++;
    this.#saved = this.#saved.then(async () => {
      try {
        Object.assign(slide, await askJson(address, { method: "PUT", body }));
        this.#failures.delete(slide.id);
        this.onSaved(slide);
      } catch (error) {
        this.#failures.set(slide.id, `The review of ${slide.name} was not saved. ${error.message}`);
      }
      if (--this.#unsaved === 0) {
        // The slide may have been left and opened again meanwhile.
        if (slide.version === this.#slide?.version && slide.id === this.#slide.id) this.#slide.review = slide.review;
        this.#verdict = this.#slide?.review?.verdict ?? null;
        this.#showState(this.#slide && stateOf(this.#slide));
      }
      return !this.#failures.has(slide.id);
    });
  }
}
