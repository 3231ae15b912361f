// What the picture and the chart share.

const COLOURS = ["#ff4d6a", "#22d3ff", "#ffd84d", "#dc7bff", "#6ee76e", "#ff9d42"];

export const colourOf = (index) => COLOURS[Math.max(index, 0) % COLOURS.length];

// A blank, sharp context in CSS pixels.
export function blank(canvas) {
  const { width, height } = canvas.getBoundingClientRect();
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "13px system-ui, sans-serif";
  pen.lineJoin = pen.lineCap = "round";
  return { pen, width, height };
}

export function stroke(pen, points, colour, width) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}
