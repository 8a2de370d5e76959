// The dialog that orders a download, and what happens when one is ready.

import { $, $$, element } from "./dom.js";
import { post, state, titleOf } from "./state.js";
import { inTurn, refresh } from "./sync.js";

const dialog = $("#export"), form = $("form", dialog), fields = form.elements;
const FILES = { ".mov": "QuickTime (.mov)", ".webm": "WebM", ".mp4": "MP4", "": "Folder (.zip)" };

let ordered = null; // The number of this tab's job, so that no other tab saves its file.

const chosen = () => state.constants.formats.find(({ name }) => name === $("#formats :checked").value);

function showOptions() {
  const { suffixes, options } = chosen();
  fields.suffix.replaceChildren(...suffixes.map((value) => element("option", { value }, FILES[value] ?? value)));
  for (const field of $$("[data-option]", form)) field.hidden = !options.includes(field.dataset.option);
}

export function offer() {
  const { items, pending } = state.project, last = $("#formats :checked")?.value;
  const formats = state.constants.formats.filter(({ needs }) => items.some(({ kind }) => needs.includes(`${kind}s`)));
  const first = formats.find(({ name }) => name === last) ?? formats[0];
  const choice = ({ name, title }) =>
    element("label", {}, element("input", { type: "radio", name: "format", value: name, checked: name === first.name }), element("b", {}, name), title);
  const pick = (item) => element("label", {}, titleOf(item), element("input", { type: "checkbox", value: item.id, checked: true }));
  const objects = items.filter(({ kind }) => kind === "object");
  $("#formats").replaceChildren(...formats.map(choice));
  $("#picks").replaceChildren(...(objects.length > 1 ? objects.map(pick) : []));
  $("#due").textContent = pending ? "Frames that are out of date are tracked first." : "";
  showOptions();
  dialog.showModal();
}

$("#formats").onchange = showOptions;

form.onsubmit = async (event) => {
  const format = chosen(), boxes = $$("#picks input"), picked = boxes.filter((box) => box.checked);
  if (format.options.includes("objects") && boxes.length && !picked.length) {
    event.preventDefault();
    $("#due").textContent = "Choose at least one object.";
    return;
  }
  const read = (name) => {
    if (name === "objects") return picked.length < boxes.length ? picked.map((box) => Number(box.value)) : [];
    return fields[name].type === "checkbox" ? fields[name].checked : fields[name].valueAsNumber;
  };
  const options = Object.fromEntries(format.options.map((name) => [name, read(name)]));
  ordered = await inTurn(() => post("export", { format: format.name, suffix: fields.suffix.value, options }));
  await refresh();
};

addEventListener("outcome", ({ detail: { number, lines } }) => {
  if (number === ordered && lines) {
    element("a", { href: "api/download", download: "" }).click();
    $("#report div").replaceChildren(...lines.map((line) => element("p", {}, line)));
    if (lines.length) $("#report").showModal();
  }
});
