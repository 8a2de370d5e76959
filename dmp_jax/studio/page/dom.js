// Small helpers for the document. Text goes in as text nodes only, so names stay text.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setIcon(button, name) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  if (!$("svg", button)) {
    button.prepend(create("svg"));
    button.firstChild.append(create("use"));
    if (!button.textContent) button.ariaLabel = button.title;
  }
  const use = $("use", button), address = `icons.svg#${name}`;
  if (use.getAttribute("href") !== address) use.setAttribute("href", address);
}

export function addIcons(within) {
  for (const button of $$("[data-icon]", within)) setIcon(button, button.dataset.icon);
}

/** A canvas's cleared context, in CSS pixels and sharp on any screen. */
export function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height };
}
