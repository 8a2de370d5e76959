// Brings the wanted frame to the screen: its preview first, and the full picture once it rests.

import { clamp } from "./dom.js";
import { coalesced, get, request, state, update } from "./state.js";

const REST = 150; // Milliseconds.

const picture = async (frame, size) =>
  createImageBitmap(await (await request(`frames/${frame}/${size}`)).blob());

const sharpen = coalesced(async () => {
  const { frame, sharp } = state.shown;
  if (sharp || frame !== state.frame || state.playing || state.following) return;
  const image = await picture(frame, "full");
  if (state.shown.frame === frame) update({ shown: { ...state.shown, image, sharp: true } });
  else image.close();
});

let resting;

/** Picture and shapes change together, so an outline is never on another frame's picture. */
export const load = coalesced(async () => {
  const { frame, shown, project } = state;
  const same = shown?.frame === frame;
  const [image, found] = await Promise.all([
    same ? null : picture(frame, "preview"),
    get(`frames/${frame}/shapes`),
  ]);
  const shapes = found.map((shape) => ({ ...shape, path: shape.path && new Path2D(shape.path) }));
  const sharp = Math.max(...project.size) <= project.preview;
  if (!same) state.shown?.image.close();
  update({ shown: same ? { ...state.shown, shapes } : { frame, image, shapes, sharp } });
  clearTimeout(resting);
  resting = setTimeout(sharpen, REST);
});

export function show(frame) {
  update({ frame: clamp(Math.round(frame), 0, state.project.length - 1) });
  return load();
}

/** The user moves, which ends playing and following. */
export function go(frame) {
  update({ playing: false, following: false });
  return show(frame);
}

let performances = 0;

/** Plays the range in a loop, by the clock. Frames that come too late are skipped. */
export async function togglePlay() {
  const ours = ++performances, first = state.frame, began = performance.now();
  if (state.playing) return go(state.frame);
  update({ playing: true, following: false });
  while (state.playing && ours === performances) {
    const { start, end, rate } = state.project;
    const passed = Math.floor(((performance.now() - began) * rate) / 1000);
    const frame = start + ((clamp(first, start, end - 1) - start + passed) % (end - start));
    await (frame === state.frame ? new Promise(requestAnimationFrame) : show(frame));
  }
}
