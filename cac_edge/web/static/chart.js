// Each target's figure over the last `seconds`.

import { blank, colourOf, stroke } from "./paint.js";

export function drawChart(canvas, moments, names, figure, seconds) {
  const { pen, width, height } = blank(canvas);
  const most = Math.max(2, ...moments.map((moment) => Math.max(0, ...Object.values(moment[figure]))));
  const unit = Math.max(2, 10 ** Math.floor(Math.log10(most)));
  const top = Math.ceil(most / unit) * unit;
  const left = pen.measureText(top).width + 12;
  const x = (time) => left + (1 + time / seconds) * (width - left - 2);
  const y = (value) => 8 + (1 - value / top) * (height - 28);

  pen.fillStyle = "#9aa7b8";
  pen.textBaseline = "middle";
  pen.textAlign = "right";
  for (const value of [0, top / 2, top]) {
    stroke(pen, [[left, y(value)], [width, y(value)]], "#2b3442", 1);
    pen.fillText(value, left - 8, y(value));
  }
  pen.fillText("now", width, height - 7);
  pen.textAlign = "left";
  pen.fillText(`${seconds / 60} min ago`, left, height - 7);

  names.forEach((name, index) => {
    const known = moments.filter((moment) => Object.hasOwn(moment[figure], name));
    const steps = known.flatMap((moment, i) =>
      [moment, known[i + 1] ?? moment].map(({ time }) => [x(time), y(moment[figure][name])]),
    );
    stroke(pen, steps, colourOf(index), 2);
  });
}
