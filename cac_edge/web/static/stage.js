// The picture, what is drawn over it, and the pointer that draws.

import { blank, colourOf, stroke } from "./paint.js";

const REGION = "#aaff78";
const LEAST_DRAG_PX = 5;

export async function decode(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  return image;
}

export class Stage {
  view = null; // The newest frame, with its decoded `image`.
  names = [];
  drawing = { lines: [], zones: [] };
  sketch = null; // { kind, image, size, shapes } while someone draws. Shapes are lists of points.
  #drag = null;

  constructor(canvas, onSketch) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.onpointerdown = (event) => {
      if (!this.sketch || !event.isPrimary || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#drag = [this.#place(event), this.#place(event)];
    };
    canvas.onpointermove = (event) => {
      if (!this.#drag || !event.isPrimary) return;
      this.#drag[1] = this.#place(event);
      this.draw();
    };
    canvas.onpointercancel = () => (this.#drag = null);
    canvas.onpointerup = (event) => {
      if (this.#drag && this.sketch) this.#keep(this.#drag[0], this.#place(event));
      this.#drag = null;
      onSketch();
    };
  }

  draw() {
    const { pen } = blank(this.canvas);
    const { sketch, view } = this;
    this.canvas.classList.toggle("drawing", Boolean(sketch));
    if (!sketch && !view) return;
    const { left, top, scale, size } = this.#fit();
    const shown = ([x, y]) => [left + x * scale, top + y * scale];
    pen.drawImage(sketch?.image ?? view.image, left, top, size[0] * scale, size[1] * scale);

    if (view && !sketch?.image) {
      view.points.forEach((point, i) => {
        const colour = colourOf(this.names.indexOf(view.names[view.labels[i]]));
        dot(pen, shown(point), Math.min(Math.max(view.sides[i] * scale * 0.15, 2), 8), colour);
      });
      for (const { name, points } of this.drawing.zones) zone(pen, points.map(shown), name);
      for (const { name, points } of this.drawing.lines) line(pen, points.map(shown), name);
    }
    if (!sketch) return;
    const shapes = [...sketch.shapes, ...(this.#drag ? [this.#drag] : [])].map((s) => s.map(shown));
    if (sketch.kind === "examples") for (const shape of shapes) box(pen, shape);
    if (sketch.kind === "lines" && shapes.length) line(pen, shapes.at(-1), "");
    if (sketch.kind === "zones" && shapes.length) zone(pen, shapes.map((s) => s.at(-1)), "");
  }

  #keep(start, end) {
    const { kind, shapes } = this.sketch;
    const spans = [0, 1].map((axis) => Math.abs(end[axis] - start[axis]) * this.#fit().scale);
    if (kind === "zones") shapes.push([end]);
    if (kind === "lines" && Math.hypot(...spans) > LEAST_DRAG_PX) shapes[0] = [start, end];
    if (kind === "examples" && Math.min(...spans) > LEAST_DRAG_PX / 2) {
      shapes.push([Math.min, Math.max].map((pick) => [0, 1].map((i) => pick(start[i], end[i]))));
    }
  }

  #fit() {
    const size = this.sketch?.size ?? this.view.size;
    const { width, height } = this.canvas.getBoundingClientRect();
    const scale = Math.min(width / size[0], height / size[1]);
    return { left: (width - size[0] * scale) / 2, top: (height - size[1] * scale) / 2, scale, size };
  }

  #place({ offsetX, offsetY }) {
    const { left, top, scale, size } = this.#fit();
    const place = [(offsetX - left) / scale, (offsetY - top) / scale];
    return place.map((value, axis) => Math.min(Math.max(Math.round(value), 0), size[axis]));
  }
}

function dot(pen, point, radius, colour) {
  pen.beginPath();
  pen.arc(...point, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colour, strokeStyle: "#fff", lineWidth: radius / 3 });
  pen.fill();
  pen.stroke();
}

function outlined(pen, points, colour) {
  stroke(pen, points, "#0009", 5);
  stroke(pen, points, colour, 2.5);
}

function box(pen, [[x1, y1], [x2, y2]]) {
  outlined(pen, [[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]], "#22d3ff");
}

// The arrow points forward.
function line(pen, [[x1, y1], [x2, y2]], name) {
  const heading = Math.atan2(x2 - x1, y1 - y2);
  const from = ([x, y], angle, far) => [x + far * Math.cos(angle), y + far * Math.sin(angle)];
  const middle = [(x1 + x2) / 2, (y1 + y2) / 2];
  const tip = from(middle, heading, 30);
  outlined(pen, [[x1, y1], [x2, y2]], REGION);
  outlined(pen, [middle, tip, from(tip, heading + 2.6, 10), tip, from(tip, heading - 2.6, 10)], REGION);
  label(pen, name, [(x1 + 3 * x2) / 4, (y1 + 3 * y2) / 4]);
}

function zone(pen, corners, name) {
  outlined(pen, [...corners, corners[0]], REGION);
  pen.fillStyle = `${REGION}22`;
  pen.fill();
  for (const corner of corners) dot(pen, corner, 3, REGION);
  label(pen, name, [0, 1].map((i) => (corners[0][i] + (corners[1] ?? corners[0])[i]) / 2));
}

function label(pen, text, [x, y]) {
  if (!text) return;
  const width = Math.min(pen.measureText(text).width, 200);
  pen.fillStyle = "#0f1319dd";
  pen.fillRect(x - width / 2 - 6, y - 11, width + 12, 22);
  Object.assign(pen, { fillStyle: REGION, textAlign: "center", textBaseline: "middle" });
  pen.fillText(text, x, y, 200);
}
