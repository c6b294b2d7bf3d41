// The outlines in view, under one colouring. They are fetched and kept in square cells.

import { cellsOf, grow, intersect, overlap, union } from "./boxes.js";
import { drawOutlines, holds, unpack } from "./outlines.js";

const CELL_UM = 256;
// A nucleus belongs to the cell of its centre, and may reach this far beyond it.
const REACH_UM = 30;
const KEPT_CELLS = 300;
// On a large screen, the density map is shown from this area on.
const LARGEST_VIEW_UM2 = 6e6;
// Nearer than this, outlines are few enough to draw anew in each frame. Farther, each cell is kept as a picture.
const NEAR_UM = 0.35;
const FRAME_BUDGET_MS = 12;
const NEAR_MISS_PX = 6;

export function showsOutlines({ scene, camera: { place, screen } }) {
  return place.um <= scene.farthestOutlines && screen.width * screen.height * place.um ** 2 <= LARGEST_VIEW_UM2;
}

export class Nuclei {
  /** { nuclei, box } by "column/row", the oldest first. */
  #cells = new Map();
  #pictures = new Map();
  #isLoading = false;

  constructor(scene, source, colouring) {
    Object.assign(this, { scene, source, colouring });
    this.side = Math.round(CELL_UM / scene.mpp[0]);
  }

  #inView(camera) {
    const box = intersect(grow(camera.box, REACH_UM / this.scene.mpp[0]), this.scene.bounds);
    return cellsOf(box, this.side, this.side).map((cell) => ({ ...cell, key: `${cell.column}/${cell.row}` }));
  }

  /** Cells that fail stay empty, so that they are not asked for again in every frame. */
  async #load(absent) {
    const box = absent.map((cell) => cell.box).reduce(union);
    const fresh = new Map(absent.map(({ key, box }) => [key, { nuclei: [], box }]));
    this.#isLoading = true;
    await this.source.load(`nuclei?${new URLSearchParams({ box, by: this.colouring.name })}`, async (response) => {
      for (const nucleus of unpack(await response.arrayBuffer())) {
        const cell = fresh.get(`${Math.floor(nucleus.x / this.side)}/${Math.floor(nucleus.y / this.side)}`);
        if (!cell) continue;
        cell.nuclei.push(nucleus);
        cell.box = union(cell.box, nucleus.box);
      }
    });
    this.#isLoading = false;
    fresh.forEach((cell, key) => this.#cells.set(key, cell));
    [...this.#cells.keys()].slice(0, -KEPT_CELLS).forEach((key) => this.#cells.delete(key));
  }

  #loadedInView(camera) {
    return this.#inView(camera).flatMap(({ key }) => this.#cells.get(key) ?? []);
  }

  #picture(cell, camera, style, look) {
    const box = grow(cell.box, 4 / camera.scale[0]);
    const [, , width, height] = camera.rectangle(box).map((length) => Math.ceil(length * camera.screen.ratio));
    const canvas = new OffscreenCanvas(width, height);
    const context = canvas.getContext("2d");
    const [scaleX, scaleY] = camera.scale;
    context.scale(camera.screen.ratio, camera.screen.ratio);
    drawOutlines(context, cell.nuclei, [-box[0] * scaleX, -box[1] * scaleY], camera.scale, style);
    box[2] = box[0] + width / camera.screen.ratio / scaleX;
    box[3] = box[1] + height / camera.screen.ratio / scaleY;
    return { bitmap: canvas.transferToImageBitmap(), box, look };
  }

  /** During a zoom, old pictures are stretched. Gives whether all were up to date. */
  #drawPictures(context, camera, cells, style) {
    const { ratio } = camera.screen;
    const look = [camera.place.um, ratio, style.fill, ...style.hidden].join();
    const deadline = performance.now() + FRAME_BUDGET_MS;
    for (const cell of cells) {
      let picture = this.#pictures.get(cell);
      const isDue = !picture || (picture.look !== look && camera.place.um === camera.goal.um);
      if (isDue && performance.now() < deadline) {
        picture?.bitmap.close();
        this.#pictures.set(cell, (picture = this.#picture(cell, camera, style, look)));
      }
      const rectangle = picture && camera.rectangle(picture.box).map((length) => Math.round(length * ratio) / ratio);
      if (picture) context.drawImage(picture.bitmap, ...rectangle);
    }
    for (const [cell, { bitmap }] of this.#pictures) {
      if (!cells.includes(cell) && this.#pictures.delete(cell)) bitmap.close();
    }
    return cells.every((cell) => this.#pictures.get(cell)?.look === look);
  }

  /** Gives whether it is finished with what it has. */
  draw(context, camera, { fill, hidden }) {
    const absent = this.#inView(camera).filter(({ key }) => !this.#cells.has(key));
    if (absent.length && !this.#isLoading) this.#load(absent);
    const { um } = camera.place;
    const width = um < 0.15 ? 2.4 : um < 0.6 ? 1.7 : 1;
    const style = { colours: this.colouring.colours, hidden, fill, width, isCased: um < NEAR_UM };
    const cells = this.#loadedInView(camera);
    if (um >= NEAR_UM) return this.#drawPictures(context, camera, cells, style);
    const view = camera.box;
    const seen = cells.flatMap((cell) => cell.nuclei.filter(({ box }) => overlap(box, view)));
    drawOutlines(context, seen, camera.toScreen(0, 0), camera.scale, style);
    return true;
  }

  /** The nucleus under a point of the screen or, failing that, one that a finger only just missed. */
  at(camera, left, top, hidden) {
    const [x, y] = camera.toSlide(left, top);
    const around = grow([x, y, x, y], NEAR_MISS_PX / camera.scale[0]);
    const near = this.#loadedInView(camera)
      .flatMap((cell) => cell.nuclei.filter(({ box, kind }) => overlap(box, around) && !hidden.has(kind)))
      .sort((a, b) => Math.hypot(a.x - x, a.y - y) - Math.hypot(b.x - x, b.y - y));
    return near.find(({ points }) => holds(points, x, y)) ?? near[0];
  }
}
