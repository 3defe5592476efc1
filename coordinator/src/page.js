// Draws /status every second. Whatever comes from the run is put in as text, never as markup.
"use strict";

const PHASES = {
  wait: "#d1495b", validate: "#8d6cab", forward: "#2a6fb8", exchange: "#edae49", loss: "#3d9c8c",
  backward: "#6aa5dc", reduce: "#d9822b", update: "#1d4668", checkpoint: "#8b929c",
};
const CURVES = { training: "#2a6fb8", validation: "#d9822b" };

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const total = (phases) => Object.values(phases).reduce((sum, seconds) => sum + seconds, 0);
const brief = (seconds) => (seconds < 1 ? `${Number((1000 * seconds).toPrecision(3))} ms` : `${seconds.toFixed(1)} s`);

function duration(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours) return `${hours} h ${minutes} min`;
  return `${minutes ? `${minutes} min ` : ""}${Math.floor(seconds) % 60} s`;
}

function make(tag, attributes, ...children) {
  const isDrawn = ["svg", "line", "text", "polyline"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function key(entries) {
  const entry = ([text, colour]) => make("span", {}, make("i", { style: `background:${colour}` }), text);
  return make("div", { class: "key" }, ...entries.map(entry));
}

function bar(phases) {
  const part = ([name, colour]) =>
    make("div", { title: `${name}: ${brief(phases[name])}`, style: `background:${colour};width:${(100 * phases[name]) / total(phases)}%` });
  return make("div", { class: "bar" }, ...Object.entries(PHASES).filter(([name]) => phases[name] > 0).map(part));
}

// About four round numbers from 0 that reach `top`.
function ticks(top) {
  const power = 10 ** Math.floor(Math.log10(top / 4));
  const gap = [1, 2, 2.5, 5, 10].map((factor) => factor * power).find((gap) => 4 * gap >= top);
  return Array.from({ length: Math.ceil(top / gap) + 1 }, (_, index) => Number((index * gap).toPrecision(3)));
}

function chart(status, field, label) {
  const curves = Object.entries(CURVES).map(([name, colour]) => [name, colour, status[name].filter((point) => point[field] !== null)]);
  const rows = ticks(Math.max(0.01, ...curves.flatMap(([, , points]) => points.map((point) => point[field]))));
  const columns = ticks(Math.max(status.step, 10));
  const [x, y] = [(step) => 44 + (430 * step) / columns.at(-1), (value) => 176 - (168 * value) / rows.at(-1)];
  const picture = make("svg", { viewBox: "0 0 500 200", role: "img", "aria-label": `${field} by step` });
  for (const row of rows) {
    picture.append(make("line", { x1: 44, x2: 474, y1: y(row), y2: y(row) }), make("text", { x: 38, y: y(row) + 4, "text-anchor": "end" }, label(row)));
  }
  picture.append(...columns.map((step) => make("text", { x: x(step), y: 195, "text-anchor": "middle" }, count(step))));
  const drawn = curves.filter(([, , points]) => points.length);
  for (const [, stroke, points] of drawn) {
    picture.append(make("polyline", { stroke, points: points.map((point) => `${x(point.step)},${y(point[field])}`).join(" ") }));
  }
  return [picture, key(drawn.map(([name, colour]) => [name === "training" ? "training" : "held-out players", colour]))];
}

function draw(status) {
  document.title = `${percent(status.step / status.steps)} ${status.state} · chessprint`;
  byId("run").textContent = `${status.run} · ${status.preset}`;
  byId("done").style.width = `${(100 * status.step) / status.steps}%`;
  const [last, held] = [status.training.at(-1), status.validation.at(-1)];
  const tiles = [
    [count(status.step), `of ${count(status.steps)} steps`],
    [status.seconds_left === null ? "–" : duration(status.seconds_left), "left"],
    [status.steps_per_second.toPrecision(3), "steps a second"],
    [last?.loss?.toFixed(3) ?? "–", held ? `loss; ${held.loss?.toFixed(3)} held out` : "loss"],
    status.saved ? [duration(status.checkpoint_age_seconds), `since saving ${count(status.saved)}`] : ["–", "no checkpoint yet"],
    [count(status.steps_redone), "steps redone"],
  ];
  byId("tiles").replaceChildren(...tiles.map(([figure, words]) => make("div", {}, make("b", {}, figure), make("small", {}, words))));
  byId("loss").replaceChildren(...chart(status, "loss", String));
  byId("accuracy").replaceChildren(...chart(status, "accuracy", (share) => `${Number((100 * share).toPrecision(3))}%`));

  byId("bottleneck").textContent = status.bottleneck;
  const timed = Object.entries(PHASES).filter(([name]) => status.phases[name] > 0);
  byId("phases").replaceChildren(bar(status.phases), key(timed.map(([name, colour]) => [`${name} ${brief(status.phases[name])}`, colour])));
  byId("members").textContent = `${plural(status.workers.length, "worker")}, ${plural(status.ingest.length, "ingest service")}`;
  const row = (worker) => {
    const state = worker.silent_seconds > 5 ? `silent for ${duration(worker.silent_seconds)}` : worker.state;
    const cells = [worker.name, state, worker.device, count(worker.shards), count(worker.step), `${count(Math.round(worker.memory_bytes / 2 ** 20))} MiB`];
    return make("tr", {}, ...[...cells, bar(worker.phases)].map((cell) => make("td", {}, cell)));
  };
  byId("workers").replaceChildren(...status.workers.map(row));
}

// What is drawn stays when the coordinator goes away.
async function refresh() {
  let state = "unreachable";
  try {
    const headers = { authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
    const answer = await fetch("status", { headers, signal: AbortSignal.timeout(5000) });
    [byId("login").hidden, byId("main").hidden] = [answer.status !== 401, !answer.ok];
    const status = answer.ok ? await answer.json() : null;
    state = status?.state ?? "needs the token";
    if (status) draw(status);
  } catch (error) {
    if (byId("state").className === "finished") state = "finished";
    console.debug(error);
  }
  byId("state").textContent = state;
  byId("state").className = state;
}

// A token after `#token=` never reaches a server, and is taken out of the address at once.
if (location.hash.startsWith("#token=")) {
  sessionStorage.setItem("token", decodeURIComponent(location.hash.slice(7)));
  history.replaceState(null, "", location.pathname);
}
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  refresh();
});
refresh();
setInterval(refresh, 1000);
