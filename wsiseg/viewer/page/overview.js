// The whole slide in a corner, with the view marked. A click or a drag moves the view.

import { Camera } from "./camera.js";
import { Tiles } from "./tiles.js";

const LONGEST_PX = 160;
const SMALLEST_MARK_PX = 6;

export class Overview {
  constructor(canvas, scene, source, onPoint) {
    const { bounds, mpp } = scene;
    const sizeUm = [(bounds[2] - bounds[0]) * mpp[0], (bounds[3] - bounds[1]) * mpp[1]];
    const [width, height] = sizeUm.map((um) => Math.ceil((um * LONGEST_PX) / Math.max(...sizeUm)));
    const ratio = devicePixelRatio;
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    this.context = canvas.getContext("2d");
    this.context.scale(ratio, ratio);
    this.context.imageSmoothingQuality = "high";
    this.camera = new Camera(bounds, mpp, { width, height, ratio });
    this.camera.jump(this.camera.fitting(bounds, 1));
    this.tiles = new Tiles(scene, source);
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      canvas.setPointerCapture(event.pointerId);
      onPoint(...this.camera.toSlide(event.offsetX, event.offsetY));
    };
  }

  draw(view) {
    const { context, camera } = this;
    context.clearRect(0, 0, camera.screen.width, camera.screen.height);
    this.tiles.draw(context, camera);
    const [left, top, width, height] = camera.rectangle(view);
    const [wide, high] = [width, height].map((length) => Math.max(length, SMALLEST_MARK_PX));
    for (const [strokeStyle, lineWidth] of [
      ["white", 4],
      ["#1d2430", 1.5],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth });
      context.strokeRect(left + (width - wide) / 2, top + (height - high) / 2, wide, high);
    }
  }
}
