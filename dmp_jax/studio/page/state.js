// What the page knows, and its requests to the server. A change redraws all that watch.

export const state = {
  project: null, // The server's answer to `state`.
  constants: null,
  lanes: new Map(), // By key: each frame's confidence, and whether it is final.
  frame: 0, // Where the user wants to be.
  shown: null, // What is on the screen: a frame's number, image and shapes.
  selected: { kind: "object", id: null }, // Without an id, the next mark begins a new one.
  tool: "click",
  view: "overlay",
  brush: 24, // In pixels of the screen.
  playing: false,
  following: false, // Whether the picture follows the tracker.
  waiting: [], // Edits that have not been answered.
  problem: "",
};

export const keyOf = ({ kind, id }) => `${kind}:${id}`;
export const itemOf = (target) => state.project.items.find((item) => keyOf(item) === keyOf(target));
export const titleOf = ({ kind, id, name }) => name || `${kind === "point" ? "Point" : "Object"} ${id}`;

const watchers = [];
let due = false;

/** Has `draw` called after each change, once a project is open. */
export const watch = (draw) => watchers.push(() => state.project && draw());

/** The same, before all others, and also without a project. */
export const watchFirst = (draw) => watchers.unshift(draw);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    for (const watcher of watchers) watcher();
  });
}

export const OFFLINE = "The studio has stopped. Your work is saved: run dmp studio again to go on.";

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(OFFLINE);
  });
  if (response.ok) return response;
  if (response.status === 403) throw new Error("The studio was restarted. Open the address that it printed.");
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? "Something went wrong. The terminal has the details.");
}

export const get = async (path) => (await request(path)).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Makes a function that never runs twice at once. Calls that come meanwhile run it once more. */
export function coalesced(task) {
  let running = null, again = false;
  const loop = async () => {
    try {
      do {
        again = false;
        await task();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= loop());
  };
}
