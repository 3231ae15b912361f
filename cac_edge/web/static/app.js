// The page's state and controls. It asks for each frame once it has shown the last, so a slow
// browser sees fewer frames and the server keeps nothing for it.

import { ask, download } from "./api.js";
import { drawChart } from "./chart.js";
import { showSentences, showTable, showTabs } from "./panels.js";
import { decode, Stage } from "./stage.js";

const SKETCHES = {
  examples: { name: "object", least: 1, hint: "Drag a tight box round about three typical objects." },
  lines: { name: "line", least: 1, hint: "Drag a line across the objects' path. Its arrow points forward." },
  zones: { name: "zone", least: 3, hint: "Click or tap each corner of the zone." },
};

const $ = (id) => document.getElementById(id);
const stage = new Stage($("stage"), showEditor);
let chosen = sessionStorage.getItem("camera");
let camera = null;
let targetsElsewhere = [];
let adjusting = false;
let errorTimer;

const path = (rest = "") => `cameras/${encodeURIComponent(chosen)}${rest}`;
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

// An action whose failure is shown.
const action = (act) => async (argument) => {
  argument?.preventDefault?.();
  $("error").hidden = true;
  try {
    await act(argument);
  } catch (error) {
    Object.assign($("error"), { textContent: sentence(error.message), hidden: false });
    clearTimeout(errorTimer);
    errorTimer = setTimeout(() => ($("error").hidden = true), 8000);
  }
};

async function repeat(milliseconds, step, onFailure = () => {}) {
  for (;;) {
    const pause = new Promise((resume) => setTimeout(resume, milliseconds));
    if (!document.hidden) await step().catch(onFailure);
    await pause;
  }
}

async function refreshCameras() {
  const cameras = await ask("GET", "cameras");
  camera = cameras.find(({ name }) => name === chosen) ?? cameras[0];
  if (camera.name !== chosen) choose(camera.name);
  stage.names = Object.keys(camera.targets);
  stage.drawing = camera.drawing;
  targetsElsewhere = cameras.flatMap((each) => (each === camera ? [] : Object.keys(each.targets)));
  showTabs($("cameras"), cameras, chosen, choose);
  showHealth(camera.health);
  showFigures();
  showEditor();
}

async function refreshView() {
  if (!camera) return;
  const asked = chosen;
  const view = await ask("GET", path(`/view?after=${stage.view?.serial ?? 0}`));
  if (!view) return;
  view.image = await decode(view.picture);
  if (asked !== chosen) return;
  stage.view = view;
  stage.draw();
}

async function refreshChart() {
  if (!camera) return;
  const seconds = Number($("span").value);
  const moments = await ask("GET", path(`/history?seconds=${seconds}`));
  drawChart($("chart"), moments, stage.names, $("figure").value, seconds);
}

function choose(name) {
  sessionStorage.setItem("camera", (chosen = name));
  stage.view = stage.sketch = null;
  showEditor();
}

function showHealth(health) {
  $("health").dataset.health = health;
  $("health").textContent = health === "offline" ? "Server unreachable" : sentence(health);
  $("fps").textContent = ["live", "playing"].includes(health) ? `${Math.round(camera.fps)} fps` : "";
}

function showFigures() {
  $("count").value = camera.count.toLocaleString();
  $("total").value = camera.total.toLocaleString();
  showSentences($("warnings"), camera.warnings);
  const targets = Object.entries(camera.targets).map(([name, { count, total }]) => [name, count, total]);
  const lines = camera.drawing.lines.map(({ name }) => {
    const { forward = 0, backward = 0 } = camera.lines[name] ?? {};
    return [name, forward, backward];
  });
  const zones = camera.drawing.zones.map(({ name }) => [name, Number(camera.zones[name]) || 0]);
  const targetActions = [["↓", "Download the examples of", saveExamples], ["×", "Remove", removeTarget]];
  const remove = (kind) => [["×", "Remove", action((name) => removeRegion(kind, name))]];
  showTable($("targets"), ["Targets", "In view", "Total"], targets, targetActions, true);
  showTable($("lines"), ["Lines", "Forward", "Backward"], lines, remove("lines"));
  showTable($("zones"), ["Zones", "Inside"], zones, remove("zones"));
  if (!adjusting) $("threshold").value = $("threshold-value").value = camera.threshold.toFixed(2);
  $("reset").textContent = camera.health === "ended" ? "Play again" : "Reset totals";
}

function showEditor() {
  const { sketch, view } = stage;
  $("tools").hidden = Boolean(sketch);
  $("editor").hidden = !sketch;
  for (const id of ["freeze", "draw-line", "draw-zone"]) $(id).disabled = !view;
  if (sketch) {
    $("discover").hidden = sketch.kind !== "examples";
    $("undo").disabled = !sketch.shapes.length;
    $("save").disabled = sketch.shapes.length < SKETCHES[sketch.kind].least;
  }
  const lost = camera?.registered === false && "The camera's motion is unknown just now.";
  const trouble = !sketch && (camera?.problem ?? lost);
  const first = stage.names.length ? "" : "Start by showing what to count: draw a few examples.";
  $("hint").textContent = sketch ? SKETCHES[sketch.kind].hint : trouble || first;
  $("hint").classList.toggle("trouble", Boolean(trouble));
  stage.draw();
}

function startSketch(kind, taken, more) {
  stage.sketch = { kind, shapes: [], ...more };
  const base = SKETCHES[kind].name;
  let name = base;
  for (let number = 2; taken.includes(name); number++) name = `${base} ${number}`;
  $("name").value = name;
  showEditor();
}

function endSketch() {
  stage.sketch = null;
  showEditor();
}

async function startExamples({ still, size, picture }) {
  const taken = [...stage.names, ...targetsElsewhere];
  startSketch("examples", taken, { still, size, image: await decode(picture) });
}

function startRegion(kind) {
  startSketch(kind, camera.drawing[kind].map(({ name }) => name), { size: stage.view.size });
}

async function saveSketch(shapes) {
  const { kind, still } = stage.sketch;
  const name = $("name").value.trim();
  if (kind === "examples") {
    const shared = `Another camera counts ${name} too, and will use these examples as well. Add them?`;
    if (targetsElsewhere.includes(name) && !confirm(shared)) return;
    await ask("POST", path("/examples"), { target: name, still, boxes: shapes.map((s) => s.flat()) });
  } else {
    await redraw(kind, name, [{ name, points: shapes.flat() }]);
  }
  endSketch();
}

// Replaces the line or zone of this name, in the drawing as the server has it now.
async function redraw(kind, name, added) {
  const { drawing } = await ask("GET", path());
  drawing[kind] = [...drawing[kind].filter((each) => each.name !== name), ...added];
  await ask("PATCH", path(), { drawing });
}

async function removeRegion(kind, name) {
  if (confirm(`Remove ${name} and its figures?`)) await redraw(kind, name, []);
}

const removeTarget = action(async (name) => {
  if (!confirm(`Remove ${name}, with its examples and totals?`)) return;
  await ask("PATCH", path(), { targets: stage.names.filter((each) => each !== name) });
});

const saveExamples = action((name) => download(`exemplars?target=${encodeURIComponent(name)}`, `${name}.cac`));

const setThreshold = action((threshold) => ask("PATCH", path(), { threshold }).finally(() => (adjusting = false)));

$("freeze").onclick = action(async () => startExamples(await ask("POST", path("/freeze"))));
$("upload").onclick = () => $("photo").click();
$("photo").onchange = action(async () => {
  const [file] = $("photo").files;
  $("photo").value = "";
  if (file) await startExamples(await ask("POST", "stills", file));
});
$("draw-line").onclick = () => startRegion("lines");
$("draw-zone").onclick = () => startRegion("zones");
$("editor").onsubmit = action(() => saveSketch(stage.sketch.shapes));
$("discover").onclick = action(() => saveSketch([]));
$("undo").onclick = () => {
  stage.sketch.shapes.pop();
  showEditor();
};
$("cancel").onclick = endSketch;
// Not `onkeydown`: a handler of that kind cancels the key whenever it returns false.
document.addEventListener("keydown", ({ key }) => key === "Escape" && endSketch());
$("threshold").oninput = () => {
  adjusting = true;
  $("threshold-value").value = $("threshold").valueAsNumber.toFixed(2);
};
$("threshold").onchange = () => setThreshold($("threshold").valueAsNumber);
$("default-threshold").onclick = () => setThreshold(null);
$("reset").onclick = action(async () => {
  if (camera.health === "ended" || confirm("Start the totals from zero?")) await ask("POST", path("/reset"));
});
$("csv").onclick = action(() => {
  $("csv").disabled = true;
  return download(path("/counts.csv"), `${chosen}.csv`).finally(() => ($("csv").disabled = false));
});
$("figure").onchange = $("span").onchange = action(refreshChart);

repeat(250, refreshCameras, () => showHealth("offline"));
repeat(66, refreshView);
repeat(1000, refreshChart);
