// Keeps the page equal to the server's project, which other tabs and the tracker change too.

import { load, show } from "./frames.js";
import { coalesced, get, itemOf, keyOf, OFFLINE, post, state, update } from "./state.js";

const BUSY = 120, IDLE = 1000; // Milliseconds between two looks.

const loadLanes = coalesced(async () => {
  const began = performance.now();
  update({ lanes: new Map((await get("lanes")).map((lane) => [keyOf(lane), lane])) });
  // In a long video they take time, which the tracker should have.
  if (state.project.running) await new Promise((go) => setTimeout(go, 10 * (performance.now() - began)));
});

function deselectIfGone() {
  const { selected, waiting } = state;
  if (selected.id !== null && !waiting.length && !itemOf(selected)) select({ ...selected, id: null });
}

let timer;

export const refresh = coalesced(async () => {
  clearTimeout(timer);
  try {
    const before = state.project, project = await get("state");
    update({ project, problem: state.problem === OFFLINE ? "" : state.problem });
    if (!project) return;
    deselectIfGone();
    if (before && project.outcome.number !== before.outcome.number) {
      dispatchEvent(new CustomEvent("outcome", { detail: project.outcome }));
    }
    if (project.revision !== before?.revision || project.pending !== before.pending) {
      loadLanes();
      await (state.following && project.tracked !== null ? show(project.tracked) : load());
    }
  } finally {
    const busy = state.project?.running || state.project?.progress || state.waiting.length;
    timer = setTimeout(refresh, busy ? BUSY : IDLE);
  }
});

export function select({ kind, id }) {
  const fits = (state.tool === "point") === (kind === "point") || state.tool === "pan";
  const usual = state.project.clicks ? "click" : "box";
  update({ selected: { kind, id }, tool: fits ? state.tool : kind === "point" ? "point" : usual });
}

let queue = Promise.resolve();

/** Runs a request after all earlier ones, since each edit builds on the one before. */
export function inTurn(task) {
  const answer = queue.then(task);
  queue = answer.catch(() => {});
  return answer;
}

export async function edit(change) {
  const target = state.selected;
  update({ waiting: [...state.waiting, change], problem: "" });
  const slow = setTimeout(refresh, BUSY); // To show the progress of a download.
  try {
    await inTurn(async () => {
      const marked = await post("edit", { ...target, ...change });
      // Marks that wait behind the first of a new object share `target`, and so belong to it.
      if (marked && target.id === null) Object.assign(target, marked);
      await refresh();
    });
  } finally {
    clearTimeout(slow);
    update({ waiting: state.waiting.filter((other) => other !== change) });
    deselectIfGone();
  }
}
