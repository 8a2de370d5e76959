// Files from the user: a video, or the demo clip, to begin with; and then marks from other tools.

import { $, $$ } from "./dom.js";
import { go } from "./frames.js";
import { itemOf, post, request, state, update } from "./state.js";
import { inTurn, refresh, select } from "./sync.js";

const note = $("#opening"), usual = note.textContent;

async function open(text, send) {
  const buttons = $$("#welcome button");
  if (state.project || buttons[0].disabled) return;
  for (const button of buttons) button.disabled = true;
  note.textContent = text;
  update({ problem: "" });
  try {
    await send();
    await refresh();
  } finally {
    for (const button of buttons) button.disabled = false;
    note.textContent = usual;
    $("#file").value = "";
  }
}

const upload = (kind, file) =>
  request(`${kind}?${new URLSearchParams({ name: file.name, frame: state.frame })}`, { method: "PUT", body: file });

async function addMarks(file) {
  update({ problem: "" });
  const last = await inTurn(async () => (await upload("marks", file)).json()).finally(() => ($("#marks").value = ""));
  await refresh();
  select(last);
  const { keyframes } = itemOf(last);
  if (!keyframes[state.frame]) go(Number(Object.keys(keyframes)[0]));
}

const take = (file) => file && (state.project ? addMarks(file) : open(`Opening ${file.name}…`, () => upload("video", file)));

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = $("#marks").onchange = ({ target }) => take(target.files[0]);
$("#demo").onclick = () => open("Rendering the demo clip…", () => post("demo"));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
