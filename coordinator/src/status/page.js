// Draws /status every second. Whatever comes from the run is put in as text, never as markup.
"use strict";

const PHASE_COLOURS = {
  wait: "#d1495b", validate: "#8d6cab", forward: "#2a6fb8", exchange: "#edae49", loss: "#3d9c8c",
  backward: "#6aa5dc", reduce: "#d9822b", update: "#1d4668", checkpoint: "#8b929c",
};
const CURVES = [
  { name: "training", label: "training", colour: "#2a6fb8" },
  { name: "validation", label: "held-out players", colour: "#d9822b" },
];
// Where the curves go, within a chart's 500 by 200 view box.
const PLOT = { left: 44, width: 430, bottom: 176, height: 168 };
const SVG_TAGS = ["svg", "line", "text", "polyline"];
// A worker that is silent for longer has missed a heartbeat or two.
const SILENT_SECONDS = 5;
const REFRESH_MS = 1000;
const FETCH_TIMEOUT_MS = 5000;
const TOKEN_PREFIX = "#token=";
const ENDED_STATES = ["finished", "stopped", "failed"];

// The last status that came, and when. It stays on the page when the coordinator goes away.
let last = null;

const byId = (id) => document.getElementById(id);
const formatCount = (number) => number.toLocaleString("en");
const formatTime = (date) => date.toLocaleString("en-GB", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });
const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const threeDigits = (number) => Number(number.toPrecision(3));
const formatPhaseTime = (seconds) => (seconds < 1 ? `${(1000 * seconds).toFixed(1)} ms` : `${seconds.toFixed(1)} s`);

function formatDuration(seconds) {
  const hours = Math.floor(seconds / 3600);
  const minutes = Math.floor(seconds / 60) % 60;
  const wholeSeconds = Math.floor(seconds) % 60;
  if (hours) return `${hours} h ${minutes} min`;
  if (minutes) return `${minutes} min ${wholeSeconds} s`;
  return `${wholeSeconds} s`;
}

function element(tag, attributes, ...children) {
  const node = SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function legend(entries) {
  const items = entries.map(({ label, colour }) => element("span", {}, element("i", { style: `background:${colour}` }), label));
  return element("div", { class: "key" }, ...items);
}

// The phases that took any time, in the order of a step.
function timedPhases(times) {
  const phases = Object.entries(PHASE_COLOURS).map(([name, colour]) => ({ name, colour, seconds: times[name] }));
  return phases.filter((phase) => phase.seconds > 0);
}

// A stacked bar of a step's time.
function phaseBar(times) {
  const total = Object.values(times).reduce((sum, seconds) => sum + seconds, 0);
  const bar = element("div", { class: "bar" });
  for (const { name, colour, seconds } of timedPhases(times)) {
    const style = `background:${colour};width:${(100 * seconds) / total}%`;
    bar.append(element("div", { title: `${name}: ${formatPhaseTime(seconds)}`, style }));
  }
  return bar;
}

// About four round numbers from 0 that reach `top`.
function ticks(top) {
  const power = 10 ** Math.floor(Math.log10(top / 4));
  const gap = [1, 2, 2.5, 5, 10].map((factor) => factor * power).find((gap) => 4 * gap >= top);
  return Array.from({ length: Math.ceil(top / gap) + 1 }, (_, index) => threeDigits(index * gap));
}

// A chart of one field of the curves' points, and its legend.
function chart(status, field, formatValue) {
  const curves = CURVES.map((curve) => ({ ...curve, points: status[curve.name].filter((point) => point[field] !== null) }));
  const values = curves.flatMap((curve) => curve.points.map((point) => point[field]));
  const valueTicks = ticks(Math.max(0.01, ...values));
  const stepTicks = ticks(Math.max(status.step, 10));
  const x = (step) => PLOT.left + (PLOT.width * step) / stepTicks.at(-1);
  const y = (value) => PLOT.bottom - (PLOT.height * value) / valueTicks.at(-1);

  const svg = element("svg", { viewBox: "0 0 500 200", role: "img", "aria-label": `${field} by step` });
  for (const value of valueTicks) {
    svg.append(element("line", { x1: PLOT.left, x2: PLOT.left + PLOT.width, y1: y(value), y2: y(value) }));
    svg.append(element("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, formatValue(value)));
  }
  for (const step of stepTicks) {
    svg.append(element("text", { x: x(step), y: PLOT.bottom + 19, "text-anchor": "middle" }, formatCount(step)));
  }
  const drawn = curves.filter((curve) => curve.points.length > 0);
  for (const curve of drawn) {
    const points = curve.points.map((point) => `${x(point.step)},${y(point[field])}`).join(" ");
    svg.append(element("polyline", { stroke: curve.colour, points }));
  }
  return [svg, legend(drawn)];
}

function tile(figure, caption) {
  return element("div", {}, element("b", {}, figure), element("small", {}, caption));
}

function progressTile(status) {
  if (status.prepared_players < status.players_to_prepare) {
    return tile(formatCount(status.prepared_players), `of ${formatCount(status.players_to_prepare)} players embedded`);
  }
  if (status.fitting_batch) {
    return tile(`${status.fitting_batch} of ${status.fitting_batches}`, "batches of the fitting");
  }
  return tile(status.seconds_left === null ? "–" : formatDuration(status.seconds_left), "left");
}

function tiles(status) {
  const training = status.training.at(-1);
  const validation = status.validation.at(-1);
  return [
    tile(formatCount(status.step), `of ${formatCount(status.steps)} steps`),
    progressTile(status),
    tile(status.steps_per_second ? String(threeDigits(status.steps_per_second)) : "–", "steps a second"),
    tile(training?.loss?.toFixed(3) ?? "–", validation ? `loss; ${validation.loss?.toFixed(3)} held out` : "loss"),
    status.saved
      ? tile(formatDuration(status.checkpoint_age_seconds), `since saving ${formatCount(status.saved)}`)
      : tile("–", "no checkpoint yet"),
    tile(formatCount(status.steps_redone), "steps redone"),
  ];
}

function workerRow(worker) {
  const state = worker.silent_seconds > SILENT_SECONDS ? `silent for ${formatDuration(worker.silent_seconds)}` : worker.state;
  const memory = `${formatCount(Math.round(worker.memory_bytes / 2 ** 20))} MiB`;
  // A phone has no row of headings, and shows these labels instead.
  const labelled = (label, text) => element("td", { "data-label": label }, text);
  const cell = (content) => element("td", {}, content);
  return element(
    "tr",
    {},
    cell(worker.name),
    cell(state),
    cell(worker.device),
    labelled("shards", formatCount(worker.shards)),
    labelled("step", formatCount(worker.step)),
    cell(memory),
    cell(phaseBar(worker.phases)),
  );
}

function eventItem(event) {
  const when = `${formatTime(new Date(1000 * event.time))} · step ${formatCount(event.step)}`;
  return element("li", { class: event.kind }, element("small", {}, when), element("span", {}, event.text));
}

// The red box at the top. Without a title it is hidden.
function showAlarm(title, text) {
  const alarm = byId("alarm");
  alarm.hidden = !title;
  if (title && alarm.textContent !== title + text) alarm.replaceChildren(element("b", {}, title), text);
}

function showState(state) {
  byId("state").textContent = state;
  byId("state").className = state;
  const percent = last ? `${Math.round(100 * (last.status.step / last.status.steps))}% ` : "";
  document.title = `${percent}${state} · chessprint`;
}

function draw(status) {
  byId("run").textContent = `${status.run} · ${status.preset}`;
  byId("done").style.width = `${(100 * status.step) / status.steps}%`;
  byId("tiles").replaceChildren(...tiles(status));
  byId("loss").replaceChildren(...chart(status, "loss", String));
  byId("accuracy").replaceChildren(...chart(status, "accuracy", (fraction) => `${threeDigits(100 * fraction)}%`));

  byId("bottleneck").textContent = status.bottleneck;
  const phases = timedPhases(status.phases).map(({ name, colour, seconds }) => ({ label: `${name} ${formatPhaseTime(seconds)}`, colour }));
  byId("phases").replaceChildren(phaseBar(status.phases), legend(phases));
  byId("members").textContent = `${plural(status.workers.length, "worker")}, ${plural(status.ingest.length, "ingest service")}`;
  byId("workers").replaceChildren(...status.workers.map(workerRow));
  byId("warnings").hidden = status.warnings.length === 0;
  byId("warnings").replaceChildren(...status.warnings.map((warning) => element("p", {}, warning)));
  byId("events").replaceChildren(...status.events.map(eventItem).reverse());
}

function drawLive(status) {
  last = { status, time: new Date() };
  byId("main").className = "";
  showState(status.state);
  if (status.state === "stalled") {
    const since = formatTime(new Date(Date.now() - 1000 * status.stalled_seconds));
    showAlarm(`Stalled: no step for ${formatDuration(status.stalled_seconds)}, since ${since}`, status.bottleneck);
  } else {
    showAlarm(status.state === "failed" ? "The run has failed" : "", status.bottleneck);
  }
  // The cause is at the top already, and the times are of steps that are no longer being taken.
  byId("times").hidden = status.state === "stalled" || ENDED_STATES.includes(status.state);
  draw(status);
}

// Nothing that only the coordinator could vouch for is left looking current.
function drawUnreachable() {
  if (last && ENDED_STATES.includes(last.status.state)) return;
  showState("unreachable");
  if (!last) return showAlarm("No answer from the coordinator", "");
  const silence = formatDuration((Date.now() - last.time) / 1000);
  showAlarm(
    `No answer from the coordinator for ${silence}`,
    `This is the run as it was on ${formatTime(last.time)}. If it has ended since, chessprint status RUN says how.`,
  );
  byId("main").className = "stale";
  byId("times").hidden = true;
  const workers = last.status.workers.map((worker) => ({ ...worker, state: "unknown", silent_seconds: 0, phases: {} }));
  draw({ ...last.status, workers, steps_per_second: 0, seconds_left: null, warnings: [] });
}

async function refresh() {
  try {
    const headers = { authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
    const response = await fetch("status", { headers, signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
    const needsToken = response.status === 401;
    // Any other error is a proxy's, which has lost the coordinator.
    if (!response.ok && !needsToken) return drawUnreachable();
    byId("login").hidden = !needsToken;
    byId("main").hidden = needsToken;
    if (response.ok) return drawLive(await response.json());
    showState("needs the token");
    showAlarm("", "");
  } catch (error) {
    console.debug(error);
    drawUnreachable();
  }
}

// A token after `#token=` never reaches a server, and is taken out of the address at once.
if (location.hash.startsWith(TOKEN_PREFIX)) {
  sessionStorage.setItem("token", decodeURIComponent(location.hash.slice(TOKEN_PREFIX.length)));
  history.replaceState(null, "", location.pathname);
}
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold only printable ASCII.
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  refresh();
});
refresh();
setInterval(refresh, REFRESH_MS);
