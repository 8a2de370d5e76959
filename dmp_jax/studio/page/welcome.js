// The page without a project: it takes a video, or the demo clip.

import { $, $$ } from "./dom.js";
import { post, request, state, update } from "./state.js";
import { refresh } from "./sync.js";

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

const take = (file) =>
  file && open(`Opening ${file.name}…`, () => request(`video?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file }));

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => take(target.files[0]);
$("#demo").onclick = () => open("Rendering the demo clip…", () => post("demo"));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
