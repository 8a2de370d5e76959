// Starts the page, and keeps its bars and messages up to date.

import { actions, isEnabled, useTool } from "./actions.js";
import { $, $$, addIcons, element, setIcon } from "./dom.js";
import { go } from "./frames.js";
import { get, itemOf, post, state, titleOf, update, watch, watchFirst } from "./state.js";
import { refresh, select } from "./sync.js";
import { doubts } from "./timeline.js";
import "./files.js";

const FIRST_MARK = {
  click: "Click an object, or drag a box around it",
  box: "Drag a box around an object",
  brush: "Paint over an object",
  point: "Click where a point should be",
};

/** The next thing to do. */
function hint() {
  const { project, tool, waiting } = state, item = itemOf(state.selected);
  if (waiting.some(({ action }) => action === "click" || action === "box")) return "Finding the object…";
  if (!item && tool in FIRST_MARK) return FIRST_MARK[tool];
  if (!Object.keys(item?.keyframes ?? {}).length) return item ? `Mark ${titleOf(item)} in any frame` : "";
  if (tool === "point" && !item.keyframes[state.frame]) return `Click where ${titleOf(item)} is, to correct it. P begins another point`;
  if (project.pending) return tool === "click" ? "Click adds, right-click takes away, N begins another object. Then Track" : "Track, to bring the other frames up to date";
  const count = doubts().length;
  if (count) return `${count} ${count > 1 ? "places are" : "place is"} doubtful. Mark again where it is wrong`;
  return "Tracked. Play to check it, and mark again where it is wrong";
}

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(2).padStart(5, "0")}`;
}

function drawBars() {
  const { project, frame, tool } = state, { progress } = project;
  document.title = `${project.name} – dmp studio`;
  $("#name").textContent = project.name;
  $("#saved").textContent = state.waiting.length ? "Saving…" : "Saved";
  $("#saved").title = project.folder;
  for (const button of $$("[data-do]")) button.disabled = !isEnabled(actions[button.dataset.do]);
  for (const button of $$("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
  for (const button of $$("[data-view]")) button.ariaPressed = button.dataset.view === state.view;
  $("[data-tool=click]").hidden = !project.clicks;
  $("[data-do=track]").textContent = project.running ? "Stop" : "Track";
  setIcon($("[data-do=play]"), state.playing ? "pause" : "play");
  Object.assign($("#size"), { hidden: tool !== "brush" && tool !== "eraser", value: state.brush });
  if (document.activeElement !== $("#frame")) $("#frame").value = frame;
  $("#time").textContent = `/ ${project.length - 1}  ·  ${clock(frame / project.rate)}`;
  $("#status span").textContent = progress?.text ?? hint();
  $("progress").hidden = !progress;
  if (progress?.share == null) $("progress").removeAttribute("value");
  else $("progress").value = progress.share;
}

let begun = false;

function drawPage() {
  $("#problem").hidden = !state.problem;
  $("#problem span").textContent = state.problem.replace(/^(the|an?|another|there|cannot|nothing|only) /, (word) => word[0].toUpperCase() + word.slice(1));
  $("#welcome").hidden = Boolean(state.project);
  $("#editor").hidden = !state.project;
  if (!state.project || begun) return;
  begun = true;
  useTool("click");
  select(state.project.items[0] ?? state.selected);
  // The networks load while the user looks around.
  if (state.project.clicks) post("frames/0/aim").finally(refresh);
  setTimeout(refresh, 100);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  update({ problem: event.reason.message, playing: false });
});

addIcons(document);
for (const button of $$("[data-do]")) button.onclick = (event) => actions[button.dataset.do].run(event);
for (const button of $$("[data-tool]")) button.onclick = () => useTool(button.dataset.tool);
for (const button of $$("[data-view]")) button.onclick = () => update({ view: button.dataset.view });
for (const button of $$("[data-close]")) button.onclick = () => button.closest("dialog").close();
// A press leaves the focus off buttons, so that Space and Enter keep their meaning.
$("#editor").onmousedown = (event) => {
  if (event.target.matches("input")) return;
  event.preventDefault();
  document.activeElement.blur();
};
$("#problem button").onclick = () => update({ problem: "" });
$("#size").oninput = ({ target }) => update({ brush: target.valueAsNumber });
$("#frame").onchange = ({ target }) => (go(target.valueAsNumber || 0), target.blur());
for (const { help } of Object.values(actions).filter(({ help }) => help)) {
  $("#help dl").append(element("dt", {}, element("kbd", {}, help[0])), element("dd", {}, help[1]));
}

state.constants = await get("constants");
watchFirst(drawPage);
watch(drawBars);
await refresh();
