// Turns the pointer's moves on the picture into edits.

import { clamp } from "./dom.js";
import { go } from "./frames.js";
import { canvas, hand, pan, scale, toImage, toScreen, zoom } from "./stage.js";
import { coalesced, itemOf, post, state, update } from "./state.js";
import { edit, select } from "./sync.js";

const DRAG = 6; // Pixels of the screen, beyond which a press is not a click.
const AIM = 250; // Milliseconds over a frame, after which a click is likely.

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const within = (at) => at.map((value, axis) => clamp(value, 0, state.project.size[axis] - 1));
const isInside = (at) => distance(at, within(at)) < 0.5;

function box(from, to) {
  const [[x0, y0], [x1, y1]] = [from, to].map((at) => within(toImage(at)));
  return { action: "box", corners: [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)] };
}

// Each tool takes the press, and gives a function from the pointer's place to the edit so far.
const tools = {
  click: (from, adds) => (at) => {
    if (adds && distance(from, at) > DRAG) return box(from, at);
    return isInside(toImage(from)) ? { action: "click", at: within(toImage(from)), inside: adds } : null;
  },
  box: (from) => (at) => (distance(from, at) > DRAG ? box(from, at) : null),
  brush(from, adds) {
    const path = [], width = clamp(Math.round(state.brush / scale()), 1, 2000);
    if (!adds && !itemOf(state.selected)) return () => null;
    return (at) => {
      path.push(toImage(at));
      return { action: "brush", path, width, inside: adds };
    };
  },
  eraser: (from, adds) => tools.brush(from, !adds),
  /** A press on a point drags it. Elsewhere it corrects the selected one, or else makes a new one. */
  point(from) {
    const near = (shape) => shape.at && !itemOf(shape)?.hidden && distance(toScreen(shape.at), from) < 2 * DRAG;
    const grabbed = state.shown.shapes.find(near);
    if (!grabbed && !isInside(toImage(from))) return () => null;
    if (grabbed) select(grabbed);
    else if (!itemOf(state.selected) || itemOf(state.selected).keyframes[state.shown.frame]) select({ kind: "point", id: null });
    return (at) => (grabbed && distance(from, at) < 2 ? null : { action: "place", at: within(toImage(at)) });
  },
  pan: (from) => (at) => {
    pan(at[0] - from[0], at[1] - from[1]);
    from = at;
  },
};

let gesture = null;

function follow(event) {
  hand.at = [event.offsetX, event.offsetY];
  const draft = gesture?.(hand.at);
  hand.draft = draft && { ...draft, frame: state.shown.frame };
  if (gesture || state.tool === "brush" || state.tool === "eraser") update();
}

canvas.onpointerdown = (event) => {
  if (!state.shown || gesture) return;
  const tool = event.button === 1 || event.shiftKey ? "pan" : state.tool;
  if (tool !== "pan" && (state.playing || state.following)) go(state.shown.frame);
  canvas.setPointerCapture(event.pointerId);
  gesture = tools[tool]([event.offsetX, event.offsetY], event.button === 0 && !event.altKey);
  follow(event);
};

canvas.onpointerup = () => {
  const { draft } = hand;
  cancel();
  if (draft) edit(draft);
};

export function cancel() {
  gesture = hand.draft = null;
  update();
}

// Encoding a frame takes longer than aiming at it, so it begins while the pointer is still moving.
let aimed = null, aiming;

const aim = coalesced(async () => {
  const { shown, tool, playing, project } = state;
  const likely = hand.at && !playing && !project.running && (tool === "click" || tool === "box");
  if (likely && shown.frame === state.frame && shown.frame !== aimed) {
    aimed = shown.frame;
    await post(`frames/${aimed}/aim`).catch(() => {}); // The click will name the cause.
  }
});

let hovered = null;

canvas.onpointermove = (event) => {
  if (!state.shown) return;
  follow(event);
  if (hovered === state.frame) return;
  hovered = state.frame;
  clearTimeout(aiming);
  aiming = setTimeout(() => (hovered === state.frame && aim(), (hovered = null)), AIM);
};

canvas.onpointerleave = () => {
  hand.at = null;
  update();
};
canvas.onpointercancel = cancel;
canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY, -120, 120) * (event.ctrlKey ? 0.01 : 0.002)), [event.offsetX, event.offsetY]);
};
