// Where the view is. A place is { x, y, um }: its centre in level-0 pixels, and µm per CSS pixel.

import { centreOf } from "./boxes.js";

const NEAREST_UM = 0.03;
const GLIDE_MS = 60;
/** A 10× objective is taken to give 1 µm per pixel. */
export const UM_AT_1X = 10;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Camera {
  /** `bounds` is the scanned box, `mpp` the slide's pixel size in (x, y), and `screen` has the view's CSS size. */
  constructor(bounds, mpp, screen) {
    Object.assign(this, { bounds, mpp, screen });
    this.jump(this.fitting(bounds));
  }

  /** CSS pixels per level-0 pixel, in (x, y). */
  get scale() {
    return [this.mpp[0] / this.place.um, this.mpp[1] / this.place.um];
  }

  /** The level-0 box in view. */
  get box() {
    return [...this.toSlide(0, 0), ...this.toSlide(this.screen.width, this.screen.height)];
  }

  get isMoving() {
    return this.place !== this.goal;
  }

  toScreen(x, y) {
    const [scaleX, scaleY] = this.scale;
    return [(x - this.place.x) * scaleX + this.screen.width / 2, (y - this.place.y) * scaleY + this.screen.height / 2];
  }

  toSlide(left, top, place = this.place) {
    const x = place.x + ((left - this.screen.width / 2) * place.um) / this.mpp[0];
    const y = place.y + ((top - this.screen.height / 2) * place.um) / this.mpp[1];
    return [x, y];
  }

  /** A level-0 box as the screen's [left, top, width, height]. */
  rectangle(box) {
    const [left, top] = this.toScreen(box[0], box[1]);
    const [right, bottom] = this.toScreen(box[2], box[3]);
    return [left, top, right - left, bottom - top];
  }

  /** The place that shows all of a box. */
  fitting(box, margin = 1.05) {
    const [x, y] = centreOf(box);
    const across = ((box[2] - box[0]) * this.mpp[0]) / this.screen.width;
    const down = ((box[3] - box[1]) * this.mpp[1]) / this.screen.height;
    return { x, y, um: Math.max(across, down) * margin };
  }

  #allowed({ x, y, um }) {
    const [left, top, right, bottom] = this.bounds;
    const farthest = Math.max(this.fitting(this.bounds).um * 2, UM_AT_1X / 2.5);
    return { x: clamp(x, left, right), y: clamp(y, top, bottom), um: clamp(um, NEAREST_UM, farthest) };
  }

  jump(place) {
    this.place = this.goal = this.#allowed(place);
  }

  glide(place) {
    this.goal = this.#allowed(place);
  }

  /** Where the view is bound, moved by some CSS pixels. */
  panned(right, down) {
    const [x, y] = this.toSlide(this.screen.width / 2 + right, this.screen.height / 2 + down, this.goal);
    return { x, y, um: this.goal.um };
  }

  /** Where the view is bound, magnified about a point of the screen. */
  zoomed(factor, left = this.screen.width / 2, top = this.screen.height / 2) {
    const [x, y] = this.toSlide(left, top, this.goal);
    const { um } = this.#allowed({ ...this.goal, um: this.goal.um / factor });
    const kept = um / this.goal.um;
    return { x: x + (this.goal.x - x) * kept, y: y + (this.goal.y - y) * kept, um };
  }

  /** Move towards the goal. All three numbers move by one share, which holds the point of a zoom still. */
  advance(milliseconds) {
    if (!this.isMoving) return;
    const { place, goal } = this;
    const remaining = Math.exp(-milliseconds / GLIDE_MS);
    const between = (key) => goal[key] + (place[key] - goal[key]) * remaining;
    const next = { x: between("x"), y: between("y"), um: between("um") };
    const pixelsAway = (Math.hypot(next.x - goal.x, next.y - goal.y) * this.mpp[0]) / goal.um;
    this.place = pixelsAway < 0.5 && Math.abs(next.um / goal.um - 1) < 0.002 ? goal : next;
  }
}
