// Draws the frame with its objects, and keeps the zoom. Image coordinates have pixel centres at
// whole numbers, as everywhere in dmp; outlines have the frame's corner at zero.

import { $, clamp, cleared } from "./dom.js";
import { itemOf, keyOf, state, titleOf, update, watch } from "./state.js";

export const canvas = $("#stage");
export const hand = { at: null, draft: null }; // The pointer on the screen, and its unsent edit.

const MARGIN = { across: 64, down: 12 };
const camera = { zoom: 1, x: 0, y: 0 };

/** From the frame's pixels to the canvas's. */
function projection() {
  const { size: [width, height], aspect } = state.project;
  const { clientWidth: across, clientHeight: down } = canvas;
  const fitted = Math.min((across - 2 * MARGIN.across) / (width * aspect), (down - 2 * MARGIN.down) / height);
  const scale = Math.max(fitted, 1e-3) * camera.zoom;
  return new DOMMatrix()
    .translate(across / 2 + camera.x, down / 2 + camera.y)
    .scale(scale * aspect, scale)
    .translate(-width / 2, -height / 2);
}

export const scale = () => projection().d;

export function toImage([x, y]) {
  const point = projection().inverse().transformPoint({ x, y });
  return [point.x - 0.5, point.y - 0.5];
}

export function toScreen([x, y]) {
  const point = projection().transformPoint({ x: x + 0.5, y: y + 0.5 });
  return [point.x, point.y];
}

export function pan(x, y) {
  const { a, d } = projection(), [width, height] = state.project.size;
  camera.x = clamp(camera.x + x, (-a * width) / 2, (a * width) / 2);
  camera.y = clamp(camera.y + y, (-d * height) / 2, (d * height) / 2);
  update();
}

export function zoom(factor, about = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  const held = toImage(about);
  camera.zoom = clamp(camera.zoom * factor, 1, Math.max(1, (40 * camera.zoom) / scale()));
  const [x, y] = toScreen(held);
  if (camera.zoom === 1) fit();
  else pan(about[0] - x, about[1] - y);
}

export function fit() {
  Object.assign(camera, { zoom: 1, x: 0, y: 0 });
  update();
}

function checkerboard(pen) {
  const tile = new OffscreenCanvas(20, 20), brush = tile.getContext("2d");
  brush.fillStyle = "#25282e";
  brush.fillRect(0, 0, 20, 20);
  brush.fillStyle = "#31353d";
  for (const offset of [0, 10]) brush.fillRect(offset, offset, 10, 10);
  const pattern = pen.createPattern(tile, "repeat");
  pattern.setTransform(projection().inverse());
  return pattern;
}

function drawPicture(pen, regions) {
  const { shown: { image }, project: { size }, view } = state;
  pen.imageSmoothingEnabled = scale() < 4 || !state.shown.sharp;
  if (view === "overlay") pen.drawImage(image, 0, 0, ...size);
  else {
    pen.fillStyle = view === "matte" ? "#000" : checkerboard(pen);
    pen.fillRect(0, 0, ...size);
  }
  for (const { path, item, fresh } of regions) {
    pen.save();
    if (view === "cutout") {
      pen.clip(path, "evenodd");
      pen.drawImage(image, 0, 0, ...size);
    } else {
      pen.fillStyle = view === "matte" ? "#fff" : item.colour + (fresh ? "33" : "1a");
      pen.fill(path, "evenodd");
    }
    if (view === "overlay") {
      const width = keyOf(item) === keyOf(state.selected) ? 2.5 : 1.5;
      Object.assign(pen, { strokeStyle: "#0007", lineWidth: (width + 2) / scale(), lineJoin: "round" }).stroke(path);
      pen.setLineDash(fresh ? [] : [5 / scale(), 6 / scale()]);
      Object.assign(pen, { strokeStyle: item.colour, lineWidth: width / scale() }).stroke(path);
    }
    pen.restore();
  }
}

function disc(pen, [x, y], radius, fill, stroke) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: fill, strokeStyle: stroke, lineWidth: 1.5 });
  pen.fill();
  pen.stroke();
}

function drawClick(pen, at, inside) {
  const [x, y] = toScreen(at);
  disc(pen, [x, y], 6.5, inside ? "#15181d" : "#e11d48", "#fff");
  pen.stroke(new Path2D(`M${x - 3} ${y}h6${inside ? "m-3 -3v6" : ""}`));
}

function drawPoint(pen, { at, visible, item }) {
  const [x, y] = toScreen(at), chosen = keyOf(item) === keyOf(state.selected);
  disc(pen, [x, y], chosen ? 5.5 : 4, visible ? item.colour : "#0000", visible ? "#fff" : item.colour);
  if (!chosen && !item.name) return;
  Object.assign(pen, { font: "12px Inter, system-ui", strokeStyle: "#000a", fillStyle: "#fff", lineWidth: 3, lineJoin: "round" });
  pen.strokeText(titleOf(item), x + 10, y + 4);
  pen.fillText(titleOf(item), x + 10, y + 4);
}

/** An edit that is being made, or has not been answered yet. */
function drawEdit(pen, { action, at, inside, corners, path, width }) {
  if (action === "click") drawClick(pen, at, inside);
  if (action === "place") disc(pen, toScreen(at), 5.5, "#fff6", "#fff");
  if (action === "box") {
    const [[left, top], [right, bottom]] = [corners.slice(0, 2), corners.slice(2)].map(toScreen);
    for (const [strokeStyle, lineWidth] of [["#0008", 3.5], ["#fff", 1.5]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(left, top, right - left, bottom - top);
    }
  }
  if (action === "brush") {
    const tint = inside ? `${itemOf(state.selected)?.colour ?? "#ffffff"}80` : "#000000a0";
    Object.assign(pen, { strokeStyle: tint, lineWidth: width * scale(), lineCap: "round", lineJoin: "round" });
    pen.stroke(new Path2D(`M${[path[0], ...path].map(toScreen).flat().join(" ")}`));
  }
}

function draw() {
  const { pen } = cleared(canvas), { shown, tool } = state;
  if (!shown) return;
  const shapes = shown.shapes.map((shape) => ({ ...shape, item: itemOf(shape) })).filter(({ item }) => item && !item.hidden);
  const { a, d, e, f } = projection();
  pen.save();
  pen.transform(a, 0, 0, d, e, f);
  drawPicture(pen, shapes.filter((shape) => shape.path));
  pen.restore();
  if (state.view === "overlay") {
    for (const shape of shapes) if (shape.at) drawPoint(pen, shape);
    const item = itemOf(state.selected), clicks = item?.keyframes[shown.frame]?.clicks ?? [];
    if (tool === "click" && !item?.hidden) for (const [x, y, inside] of clicks) drawClick(pen, [x, y], inside);
  }
  for (const edit of [...state.waiting, hand.draft]) if (edit?.frame === shown.frame) drawEdit(pen, edit);
  const painting = tool === "brush" || tool === "eraser";
  if (painting && hand.at) {
    disc(pen, hand.at, state.brush / 2 + 1, "#0000", "#0007");
    disc(pen, hand.at, state.brush / 2, "#0000", "#fff");
  }
  canvas.style.cursor = tool === "pan" ? "grab" : state.waiting.length ? "progress" : "crosshair";
  canvas.dataset.frame = shown.frame;
  canvas.dataset.sharp = shown.sharp;
  $("#zoom").textContent = `${Math.round(100 * scale() * devicePixelRatio)}%`;
}

watch(draw);
new ResizeObserver(() => update()).observe(canvas);
