// Every element is made here, and strings only ever become text nodes.

/**
 * Spells out the characters that could hide or reorder what is around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (found) => `\\u{${Number(found.codePointAt(0)).toString(16)}}`);
}

/** @param {Child[]} children */
function nodesOf(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(visible(child)) : child;
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes or just the classes
 * @param {Child[]} children
 */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? {class: attributes} : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (value) element.setAttribute(name, visible(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {string} selector of something in index.html */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Replaces the children unless they would look the same. Focus stays on the same `data-key`.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const nodes = nodesOf(children);
  const old = parent.childNodes;
  if (nodes.length === old.length && nodes.every((node, at) => node.isEqualNode(old[at]))) return;
  const focused = parent.querySelector(":focus");
  const key = focused && focused.getAttribute("data-key");
  parent.replaceChildren(...nodes);
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({preventScroll: true});
}

/**
 * Gives `parent` these children without touching those that stay, so no click or focus is lost.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function arrange(parent, children) {
  const kept = new Set(/** @type {Element[]} */ (children));
  for (const child of [...parent.children]) {
    if (!kept.has(child)) child.remove();
  }
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] || null);
  });
}

/**
 * @param {string} view
 * @param {Record<string, string>} params
 */
export function address(view, params) {
  return `#${view}?${new URLSearchParams(params)}`;
}

/**
 * @param {string} classes
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(classes, action, ...children) {
  const element = el("button", {class: classes, type: "button"}, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * @param {string} title
 * @param {Child} note
 * @param {Child[]} tools
 */
export function heading(title, note, ...tools) {
  return el("header", "heading", el("div", "", el("h1", "", title), el("p", "", note)), ...tools);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export function card(title, aside, ...children) {
  return el("section", "card", el("header", "", el("h2", "", title), aside), ...children);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [tone]
 * @param {string} [href]
 */
export function tile(label, value, tone = "", href = "") {
  return el(href ? "a" : "div", {class: `tile ${tone}`, href, "data-key": label},
    el("span", "", label), el("strong", "", value));
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function pill(tone, text) {
  return el("span", `pill ${tone}`, text);
}

/** @param {string} text */
export function empty(text) {
  return el("p", "empty", text);
}

/**
 * @param {number} share from 0 to 1
 * @param {string} [tone]
 */
export function meter(share, tone = "") {
  const bar = el("i", "");
  bar.style.width = `${(100 * Math.min(1, share || 0)).toFixed(1)}%`;
  return el("span", `meter ${tone}`, bar);
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return el("dl", "facts",
    ...pairs.flatMap(([name, value]) => value ? [el("dt", "", name), el("dd", "", value)] : []));
}

/**
 * @param {string} classes
 * @param {[string, string][]} columns each one's title and classes
 * @param {HTMLElement} body
 */
export function table(classes, columns, body) {
  const titles = columns.map(([title, kind]) => el("th", {class: kind, scope: "col"}, title));
  return el("table", classes, el("thead", "", el("tr", "", ...titles)), body);
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  fill(part("#toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(part("#toast")), 6000);
}
