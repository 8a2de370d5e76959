// A lane for each object and point: its name, its keyframes and its confidence in each frame.

import { $, addIcons, clamp, cleared, colour, setIcon } from "./dom.js";
import { go } from "./frames.js";
import { itemOf, keyOf, state, titleOf, watch } from "./state.js";
import { edit, select } from "./sync.js";

const INSET = 12;
const rows = new Map();

const left = (frame, width) => INSET + (frame * (width - 2 * INSET)) / state.project.length;

function scrubbing(canvas, item) {
  const seek = ({ offsetX: x }) => {
    const width = canvas.clientWidth;
    const keyframes = Object.keys(item?.()?.keyframes ?? {}).map(Number);
    const near = keyframes.find((frame) => Math.abs(left(frame + 0.5, width) - x) < 5);
    go(near ?? Math.floor(((x - INSET) * state.project.length) / (width - 2 * INSET)));
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    seek(event);
  };
  canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && seek(event);
}

/** Dims what is outside the range, and draws the playhead. */
function finish({ pen, width, height }) {
  const { start, end, length } = state.project;
  pen.fillStyle = `${colour("stage")}b0`;
  pen.fillRect(INSET, 0, left(start, width) - INSET, height);
  pen.fillRect(left(end, width), 0, left(length, width) - left(end, width), height);
  pen.fillStyle = colour("text");
  pen.fillRect(Math.round(left(state.frame + 0.5, width)) - 0.5, 0, 1, height);
}

function drawRuler() {
  const surface = cleared($("#ruler")), { pen, width, height } = surface, { length } = state.project;
  const least = Math.max(1, (80 * length) / width), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((size) => size >= least);
  Object.assign(pen, { font: "11px Inter, system-ui", fillStyle: colour("faint") });
  for (let frame = 0; frame < length; frame += step) {
    const x = Math.round(left(frame + 0.5, width));
    pen.fillRect(x - 0.5, height - 10, 1, 5);
    pen.fillText(frame, x + 5, height - 6);
  }
  finish(surface);
  pen.fill(new Path2D(`M${Math.round(left(state.frame + 0.5, width))} 9l-5 -5v-4h10v4z`));
}

/** A bar stands for the worst of its frames, so that no doubtful frame hides in a long video. */
function drawBars({ pen, width, height }, item, { confidence, fresh }) {
  const { length } = state.project, bars = Math.min(length, Math.floor(width / 2));
  const [stale, doubt] = [colour("stale"), colour("doubt")];
  for (let bar = 0; bar < bars; bar++) {
    const [first, end] = [bar, bar + 1].map((index) => Math.floor((index * length) / bars));
    let worst = Infinity, final = true;
    for (let frame = first; frame < end; frame++) {
      if (confidence[frame] < 0 || item.keyframes[frame]) continue;
      worst = Math.min(worst, confidence[frame] / 100);
      final &&= Boolean(fresh[frame]);
    }
    if (worst === Infinity) continue;
    const [x, next] = [first, end].map((frame) => Math.round(left(frame, width)));
    const tall = 3 + 13 * worst;
    pen.fillStyle = !final ? stale : worst < state.constants.doubtful ? doubt : `${item.colour}8c`;
    pen.fillRect(x, height - 6 - tall, next - x, tall);
  }
}

function drawLane(canvas, item) {
  const surface = cleared(canvas), { pen, width, height } = surface, lane = state.lanes.get(keyOf(item));
  pen.fillStyle = colour("line");
  pen.fillRect(INSET, height - 6, width - 2 * INSET, 1);
  if (lane) drawBars(surface, item, lane);
  finish(surface);
  for (const [frame, { mask, xy }] of Object.entries(item.keyframes)) {
    const diamond = new Path2D(`M${left(Number(frame) + 0.5, width)} ${height / 2 - 6}l6 6-6 6-6-6z`);
    const [fill, edge] = mask || xy ? ["text", "stage"] : ["stage", "text"];
    Object.assign(pen, { fillStyle: colour(fill), strokeStyle: colour(edge), lineWidth: 1.5 });
    pen.fill(diamond);
    pen.stroke(diamond);
  }
}

function makeRow({ kind, id }) {
  const row = $("#lane").content.firstElementChild.cloneNode(true), name = $("[type=text]", row);
  const describe = (changes) => edit({ action: "describe", kind, id, ...changes });
  addIcons(row);
  row.classList.add(kind, ...(id === null ? ["draft"] : []));
  // The first press on a name selects its lane, and only the second edits it.
  name.onpointerdown = (event) => row.classList.contains("selected") || event.preventDefault();
  row.onpointerdown = () => select({ kind, id });
  name.onchange = () => describe({ name: name.value.trim() });
  name.onkeydown = ({ key }) => {
    if (key === "Escape") name.value = row.item.name;
    if (key === "Escape" || key === "Enter") name.blur();
  };
  $("[type=color]", row).onchange = ({ target }) => (describe({ colour: target.value }), target.blur());
  $(".hide", row).onclick = () => describe({ hidden: !row.item.hidden });
  $(".delete", row).onclick = () => edit({ action: "remove", kind, id });
  scrubbing($("canvas", row), () => row.item);
  return row;
}

function fillRow(row, item) {
  const name = $("[type=text]", row), swatch = $("[type=color]", row);
  const chosen = item.id === null || keyOf(item) === keyOf(state.selected);
  if (chosen && !row.classList.contains("selected")) row.scrollIntoView({ block: "nearest" });
  row.item = item;
  row.classList.toggle("selected", chosen);
  row.classList.toggle("hidden", item.hidden);
  name.placeholder = item.id === null ? `New ${item.kind}` : titleOf({ ...item, name: "" });
  if (!state.waiting.length) {
    if (document.activeElement !== name) name.value = item.name;
    if (document.activeElement !== swatch) swatch.value = item.colour;
  }
  setIcon($(".hide", row), item.hidden ? "shut" : "eye");
  drawLane($("canvas", row), item);
}

function draw() {
  const blank = { ...state.selected, id: null, name: "", colour: colour("stale"), hidden: false, keyframes: {} };
  const items = [...state.project.items, ...(itemOf(state.selected) ? [] : [blank])];
  const wanted = items.map((item) => rows.get(keyOf(item)) ?? makeRow(item)), list = $("#lanes");
  rows.clear();
  items.forEach((item, index) => rows.set(keyOf(item), wanted[index]));
  if (wanted.length !== list.children.length || wanted.some((row, index) => row !== list.children[index])) {
    list.replaceChildren(...wanted);
  }
  list.style.height = `${28 * clamp(items.length, 2, 4.5)}px`;
  items.forEach((item, index) => fillRow(wanted[index], item));
  drawRuler();
}

/** The frames at which a run of doubtful ones begins, for any item that is shown. */
export function doubts() {
  const { items, start, end } = state.project, found = new Set();
  for (const item of items.filter(({ hidden }) => !hidden)) {
    const confidence = state.lanes.get(keyOf(item))?.confidence ?? [];
    const low = (frame) => confidence[frame] >= 0 && confidence[frame] < 100 * state.constants.doubtful;
    for (let frame = start; frame < end; frame++) {
      if (low(frame) && !item.keyframes[frame] && (frame === start || !low(frame - 1))) found.add(frame);
    }
  }
  return [...found].sort((a, b) => a - b);
}

scrubbing($("#ruler"));
watch(draw);
