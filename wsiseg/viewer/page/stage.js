// The canvas: it draws a slide's layers whenever something has changed. `aria-busy` is false once all has arrived.

import { Camera } from "./camera.js";
import { byId, say } from "./dom.js";
import { SlideMap } from "./maps.js";
import { Nuclei, showsOutlines } from "./nuclei.js";
import { strokeCased, trace } from "./outlines.js";
import { Overview } from "./overview.js";
import { drawPlaces } from "./places.js";
import { drawScaleBar } from "./scalebar.js";
import { Tiles } from "./tiles.js";

const BACKGROUND = "#e4e6eb";
const FRAME_MS = 16;

export class Stage {
  canvas = byId("view");
  context = this.canvas.getContext("2d", { alpha: false });
  screen = { width: 1, height: 1, ratio: 1 };
  /** What the reviewer has switched on. It lasts from slide to slide. */
  shown = { nuclei: true, fill: false, leftOut: true, places: true };
  /** Null while there is no slide to show. */
  camera = null;
  #frame = null;
  #lastTime = null;

  constructor(onDrawn) {
    this.onDrawn = onDrawn;
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** Take the slide away, and say why. */
  clear(notice, isBusy = false) {
    this.source?.close();
    this.tiles?.close();
    this.camera = this.nuclei = this.density = this.chosen = null;
    this.canvas.ariaBusy = isBusy;
    byId("stage").classList.add("blank");
    say("notice", notice);
    this.redraw();
  }

  show(scene, source) {
    this.#measure();
    Object.assign(this, { scene, source, tiles: new Tiles(scene, source) });
    this.camera = new Camera(scene.bounds, scene.mpp, this.screen);
    this.leftOut = scene.leftOut.length ? new SlideMap(source, "left-out", false) : null;
    const moveTo = (x, y) => this.jump((camera) => ({ ...camera.goal, x, y }));
    this.overview = new Overview(byId("overview"), scene, source, moveTo);
    byId("stage").classList.remove("blank");
    say("notice", null);
    this.redraw();
  }

  colour(colouring) {
    this.nuclei = new Nuclei(this.scene, this.source, colouring);
    this.hide(new Set());
  }

  /** Leave some of the colouring's kinds out of the outlines and of the density map. */
  hide(kinds) {
    const query = new URLSearchParams(kinds.size ? { by: this.nuclei.colouring.name, hide: [...kinds] } : {});
    this.hidden = kinds;
    if (this.density?.path !== `density?${query}`) this.density = new SlideMap(this.source, `density?${query}`, true);
    this.redraw();
  }

  /** `placeFor` takes the camera and gives a place. */
  jump(placeFor) {
    this.camera?.jump(placeFor(this.camera));
    this.redraw();
  }

  glide(placeFor) {
    this.camera?.glide(placeFor(this.camera));
    this.redraw();
  }

  /** Mark the nucleus at a point of the screen, and give it. Without a point, mark none. */
  choose(...point) {
    const canChoose = point.length && this.nuclei && showsOutlines(this);
    this.chosen = canChoose ? this.nuclei.at(this.camera, ...point, this.hidden) : null;
    this.redraw();
    return this.chosen;
  }

  redraw() {
    if (this.camera) this.canvas.ariaBusy = true;
    this.#frame ??= requestAnimationFrame((time) => this.#draw(time));
  }

  #measure() {
    const { canvas, screen } = this;
    Object.assign(screen, { width: canvas.clientWidth, height: canvas.clientHeight, ratio: devicePixelRatio });
    const [width, height] = [screen.width, screen.height].map((length) => Math.round(length * screen.ratio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  }

  #draw(time) {
    const { context, camera, screen } = this;
    this.#frame = null;
    if (!matchMedia("print").matches) this.#measure();
    context.setTransform(screen.ratio, 0, 0, screen.ratio, 0, 0);
    context.fillStyle = BACKGROUND;
    context.fillRect(0, 0, screen.width, screen.height);
    if (!camera) return;
    camera.advance(this.#lastTime ? time - this.#lastTime : FRAME_MS);
    this.#lastTime = camera.isMoving ? time : null;
    const isFinished = this.#drawLayers();
    this.canvas.ariaLabel = `The slide, with a scale bar of ${drawScaleBar(context, camera)}`;
    this.overview.draw(camera.box);
    this.onDrawn();
    if (camera.isMoving || !isFinished) this.redraw();
    else this.canvas.ariaBusy = this.source.waiting > 0;
  }

  /** Gives whether there is nothing left to draw of what has arrived. */
  #drawLayers() {
    const { context, camera, shown } = this;
    let isFinished = true;
    this.tiles.draw(context, camera);
    if (shown.leftOut) this.leftOut?.draw(context, camera);
    if (shown.nuclei && this.nuclei) {
      if (showsOutlines(this)) isFinished = this.nuclei.draw(context, camera, { ...shown, hidden: this.hidden });
      else this.density.draw(context, camera);
    }
    drawPlaces(context, camera, this.places);
    if (this.chosen) {
      const path = new Path2D();
      trace(path, this.chosen.points, camera.toScreen(0, 0), camera.scale);
      strokeCased(context, path, "black", 5, "black");
      strokeCased(context, path, "white", 3);
    }
    return isFinished;
  }

  /** The places that are switched on. */
  get places() {
    return this.scene.places.filter(({ isLeftOut }) => (isLeftOut ? this.shown.leftOut : this.shown.places));
  }
}
