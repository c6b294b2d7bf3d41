// The slide's pixels. Coarser tiles stand in for those that are on their way.

import { cellsOf, centreOf, intersect } from "./boxes.js";
import { bitmapOf } from "./server.js";

// Few enough to leave connections for the outlines, and to drop a view that was only passed through.
const AT_ONCE = 4;
const KEPT = 300;
// A level may be magnified this much before a finer one is fetched.
const STRETCH = 1.3;

export class Tiles {
  /** Bitmaps by path, the most recently drawn last. Null for those that are awaited or failed. */
  #bitmaps = new Map();
  #loading = 0;

  constructor(scene, source) {
    Object.assign(this, { scene, source });
  }

  #inView(camera, index) {
    const { scale, size } = this.scene.levels[index];
    const extent = [0, 0, size[0] * scale[0], size[1] * scale[1]];
    const seen = intersect(intersect(camera.box, this.scene.bounds), extent);
    return cellsOf(seen, this.scene.tile * scale[0], this.scene.tile * scale[1]).map(({ column, row, box }) => ({
      path: `tiles/${index}/${column}/${row}`,
      box: intersect(box, extent),
    }));
  }

  #levelFor(camera) {
    const wanted = STRETCH / (Math.max(...camera.scale) * camera.screen.ratio);
    return Math.max(
      this.scene.levels.findLastIndex(({ scale }) => scale[0] <= wanted),
      0,
    );
  }

  async #load(path) {
    this.#bitmaps.set(path, null);
    this.#loading++;
    await this.source.load(path, async (response) => this.#bitmaps.set(path, await bitmapOf(response)));
    this.#loading--;
    if (this.#bitmaps.size > KEPT) {
      const [[oldest, bitmap]] = this.#bitmaps;
      this.#bitmaps.delete(oldest);
      bitmap?.close();
    }
  }

  #request(tiles, { x, y }) {
    const distance = ({ box }) => Math.hypot(centreOf(box)[0] - x, centreOf(box)[1] - y);
    const absent = tiles.filter(({ path }) => !this.#bitmaps.has(path)).sort((a, b) => distance(a) - distance(b));
    absent.slice(0, AT_ONCE - this.#loading).forEach(({ path }) => this.#load(path));
  }

  #paint(context, camera, { path, box }) {
    const bitmap = this.#bitmaps.get(path);
    if (!bitmap) return;
    this.#bitmaps.delete(path);
    this.#bitmaps.set(path, bitmap);
    // Edges lie on whole device pixels, or seams would show between tiles.
    const { ratio } = camera.screen;
    const corners = [...camera.toScreen(box[0], box[1]), ...camera.toScreen(box[2], box[3])];
    const [left, top, right, bottom] = corners.map((edge) => Math.round(edge * ratio) / ratio);
    context.drawImage(bitmap, left, top, right - left, bottom - top);
  }

  draw(context, camera) {
    const index = this.#levelFor(camera);
    const tiles = this.#inView(camera, index);
    this.#request(tiles, camera.place);
    context.save();
    context.beginPath();
    context.rect(...camera.rectangle(this.scene.bounds));
    context.clip();
    if (tiles.some(({ path }) => !this.#bitmaps.get(path))) {
      for (let other = this.scene.levels.length - 1; other >= Math.max(index - 1, 0); other--) {
        if (other !== index) this.#inView(camera, other).forEach((tile) => this.#paint(context, camera, tile));
      }
    }
    tiles.forEach((tile) => this.#paint(context, camera, tile));
    context.restore();
  }

  close() {
    this.#bitmaps.forEach((bitmap) => bitmap?.close());
  }
}
