// Small images that are stretched over the slide: the density of nuclei, and what was left out.

import { intersect } from "./boxes.js";
import { bitmapOf } from "./server.js";

/** Fetched when it is first drawn. Its `facts` come in a header, and hold the level-0 `box` that it covers. */
export class SlideMap {
  #request = null;

  constructor(source, path, isSmooth) {
    Object.assign(this, { source, path, isSmooth });
  }

  draw(context, camera) {
    this.#request ??= this.source.load(this.path, async (response) => {
      this.bitmap = await bitmapOf(response);
      this.facts = JSON.parse(response.headers.get("X-Facts"));
    });
    if (!this.facts) return;
    const { box } = this.facts;
    const seen = intersect(intersect(box, camera.box), camera.bounds);
    const [scaleX, scaleY] = [this.bitmap.width / (box[2] - box[0]), this.bitmap.height / (box[3] - box[1])];
    const corner = [(seen[0] - box[0]) * scaleX, (seen[1] - box[1]) * scaleY];
    const size = [(seen[2] - seen[0]) * scaleX, (seen[3] - seen[1]) * scaleY];
    context.imageSmoothingEnabled = this.isSmooth;
    if (Math.min(...size) > 0) context.drawImage(this.bitmap, ...corner, ...size, ...camera.rectangle(seen));
    context.imageSmoothingEnabled = true;
  }
}
