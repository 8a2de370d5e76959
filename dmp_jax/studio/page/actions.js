// All that a button or a key can do. The help sheet is made from this table.

import { $, clamp } from "./dom.js";
import { offer } from "./download.js";
import { go, togglePlay } from "./frames.js";
import { cancel } from "./gestures.js";
import { fit, zoom } from "./stage.js";
import { itemOf, post, state, update } from "./state.js";
import { edit, inTurn, refresh, select } from "./sync.js";
import { doubts } from "./timeline.js";

const VIEWS = ["overlay", "cutout", "matte"];

const selected = () => itemOf(state.selected);
const keyframe = () => selected()?.keyframes[state.frame];
const stride = (event) => (event.shiftKey ? 10 : 1);
const resize = (factor) => update({ brush: clamp(state.brush * factor, 1, 120) });

export function useTool(tool) {
  const kind = tool === "point" ? "point" : "object";
  update({ tool: tool === "click" && !state.project.clicks ? "box" : tool });
  if (tool === "pan" || (kind === "object" && state.selected.kind === kind)) return;
  const last = kind === "object" && state.project.items.findLast((item) => item.kind === kind);
  select(last || { kind, id: null });
}

function toKeyframe(direction) {
  const items = selected() ? [selected()] : state.project.items;
  const offsets = items.flatMap((item) => Object.keys(item.keyframes)).map((frame) => direction * (frame - state.frame));
  const nearest = Math.min(...offsets.filter((offset) => offset > 0));
  if (nearest < Infinity) go(state.frame + direction * nearest);
}

function toDoubt() {
  const frames = doubts();
  go(frames.find((frame) => frame > state.frame) ?? frames[0]);
}

/** In and out at the range's own ends open it to the whole video again. */
function setRange(side) {
  const { start, end, length } = state.project, { frame } = state;
  const range = side === "in"
    ? { start: frame === start ? 0 : frame, end: frame < end ? end : length }
    : { start: frame >= start ? start : 0, end: frame + 1 === end ? length : frame + 1 };
  return edit({ action: "range", ...range });
}

let home = 0; // Where the user was when tracking began.

async function toggleTrack() {
  if (state.project.running) {
    update({ following: false });
    await post("stop");
  } else {
    home = state.frame;
    await inTurn(() => post("track"));
    update({ following: true, playing: false, problem: "" });
  }
  await refresh();
}

addEventListener("outcome", ({ detail: { error, tracked } }) => {
  if (error) update({ problem: error });
  if (state.following) go(tracked ? home : state.frame);
});

const hasMarks = () => state.project.items.some((item) => Object.values(item.keyframes).some(({ mask, xy }) => mask || xy));
const tool = (name, key, text) => ({ keys: [key], help: [key.toUpperCase(), text], run: () => useTool(name) });

export const actions = {
  click: tool("click", "c", "Click to add; right-click to take away"),
  play: { keys: [" "], help: ["Space", "Play or pause"], run: togglePlay },
  box: tool("box", "r", "Box"),
  back: { keys: ["arrowleft"], help: ["← →", "Step; with Shift, by 10"], run: (event) => go(state.frame - stride(event)) },
  forth: { keys: ["arrowright"], run: (event) => go(state.frame + stride(event)) },
  brush: tool("brush", "b", "Brush"),
  previous: { keys: ["pageup", "arrowup"], help: ["PgUp PgDn", "Previous or next keyframe"], run: () => toKeyframe(-1) },
  next: { keys: ["pagedown", "arrowdown"], run: () => toKeyframe(1) },
  eraser: tool("eraser", "e", "Eraser"),
  first: { keys: ["home"], help: ["Home End", "The range's ends"], run: () => go(state.project.start) },
  last: { keys: ["end"], run: () => go(state.project.end - 1) },
  smaller: { keys: ["["], help: ["[ ]", "Brush size"], run: () => resize(0.8) },
  larger: { keys: ["]"], run: () => resize(1.25) },
  doubt: { keys: ["d"], help: ["D", "Next doubtful frame"], run: toDoubt, enabled: () => doubts().length },
  point: tool("point", "p", "New point; drag one to correct it"),
  in: { keys: ["i"], help: ["I O", "Set the range; again to clear"], run: () => setRange("in") },
  out: { keys: ["o"], run: () => setRange("out") },
  object: { keys: ["n"], help: ["N", "New object"], run: () => select({ kind: "object", id: null }) },
  track: {
    keys: ["enter", "t"],
    help: ["Enter", "Track or stop"],
    run: toggleTrack,
    enabled: () => state.project.running || state.project.pending || state.waiting.length,
  },
  pick: {
    keys: [..."123456789"],
    help: ["1–9", "Select an object"],
    run: ({ key }) => select(state.project.items[key - 1] ?? state.selected),
  },
  view: { keys: ["v"], help: ["V", "Overlay, cut-out or matte"], run: () => update({ view: VIEWS[(VIEWS.indexOf(state.view) + 1) % 3] }) },
  absent: {
    keys: ["a"],
    help: ["A", "The object is absent here"],
    run: () => edit({ action: "absent", frame: state.frame }),
    enabled: () => selected()?.kind === "object" && keyframe()?.mask !== null,
  },
  fit: { keys: ["f", "0"], help: ["F", "Fit; the wheel zooms"], run: fit },
  closer: { keys: ["+", "="], run: () => zoom(1.5) },
  further: { keys: ["-"], run: () => zoom(1 / 1.5) },
  unmark: {
    keys: ["delete", "backspace"],
    help: ["Delete", "Remove this keyframe"],
    run: () => edit({ action: "unmark", frame: state.frame }),
    enabled: keyframe,
  },
  pan: tool("pan", "h", "Pan; or drag with Shift"),
  undo: { keys: ["ctrl+z"], help: ["Ctrl+Z", "Undo; with Shift, redo"], run: () => edit({ action: "undo" }), enabled: () => state.project.history[0] || state.waiting.length },
  redo: { keys: ["ctrl+shift+z", "ctrl+y"], run: () => edit({ action: "redo" }), enabled: () => state.project.history[1] },
  import: { keys: [], run: () => $("#marks").click() },
  download: { keys: ["ctrl+e"], help: ["Ctrl+E", "Download"], run: offer, enabled: () => hasMarks() && !state.project.running },
  help: { keys: ["?", "f1"], run: () => $("#help").showModal() },
  cancel: { keys: ["escape"], run: () => (cancel(), update({ problem: "" })) },
};

export const isEnabled = (action) => !action.enabled || Boolean(action.enabled());

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=range], [type=color]), select");
  const pressing = event.target.matches("button:focus-visible") && [" ", "Enter"].includes(event.key);
  if (!state.project || typing || pressing || $("dialog[open]")) return;
  const command = (event.ctrlKey || event.metaKey) && !event.altKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
  const action = Object.values(actions).find(({ keys }) => keys.includes(command + event.key.toLowerCase()));
  if (!action) return;
  event.preventDefault();
  if (isEnabled(action)) action.run(event);
});
