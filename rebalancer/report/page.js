"use strict";
// Long lists show their first entries only, which keeps a large cluster's page quick.
const AT_FIRST = 30;
const AT_A_TIME = 1000;
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const textOf = (element) => element.textContent.toLowerCase();
const number = (value) => value.toLocaleString("en");

// Turns a word of the filter into a pattern. A name ends where no character of a name follows.
function pattern(word) {
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const [, kind, rest] = word.match(/^(node|ns|namespace|pod)s?[/:=](.+)/) ?? [];
  if (!kind) return new RegExp((/^\w[^/]*\//.test(word) ? "(?<![\\w.-])" : "") + literal(word));
  const name = literal(rest);
  if (kind === "pod") return new RegExp(name);
  if (kind === "node") return new RegExp(`(?<![\\w.-])${name}(?![\\w/-])`);
  const named = "(?:\\s-n |--namespace[ =]|namespace[ /])";
  return new RegExp(`(?<![\\w./-])${name}/|${named}${name}(?![\\w-])`);
}

function addButton(parent, text, action) {
  const button = document.createElement("button");
  button.textContent = text;
  button.addEventListener("click", () => action(button));
  parent.append(button);
  return button;
}

async function copy(pre, button) {
  try {
    await navigator.clipboard.writeText(pre.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard API.
    getSelection().selectAllChildren(pre);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
}

function start() {
  const filter = document.getElementById("filter");
  let patterns = [];

  const cards = all("article").map((element) => {
    const card = {
      element,
      shared: all("h3, .facts li, pre", element).map(textOf).join(" "),
      entries: all(".list > *", element).map((entry) => [entry, textOf(entry)]),
      members: all("details", element).map((list) => [list, textOf(list.lastChild)]),
    };
    card.more = addButton(element, "", () => {
      card.limit += AT_A_TIME;
      show(card);
    });
    return card;
  });

  function show({ element, shared, entries, members, more, limit }) {
    const wanted = patterns.filter((one) => !one.test(shared));
    let found = entries.length || wanted.length ? 0 : 1;
    for (const [entry, text] of entries) {
      const matches = wanted.every((one) => one.test(text));
      entry.toggleAttribute("hidden", !matches);
      if (matches) entry.classList.toggle("later", ++found > limit);
    }
    for (const [list, text] of members) list.open = wanted.some((one) => one.test(text));
    element.hidden = !found;
    more.hidden = found <= limit;
    more.textContent =
      found <= limit + AT_A_TIME
        ? `Show all ${number(found)}`
        : `Show ${number(AT_A_TIME)} more of ${number(found)}`;
    return found;
  }

  function update() {
    patterns = filter.value.toLowerCase().split(/\s+/).filter(Boolean).map(pattern);
    let total = 0;
    for (const card of cards) {
      card.limit = AT_FIRST;
      total += show(card);
    }
    all("section").forEach((section) => {
      section.hidden = !section.querySelector("article:not([hidden])");
    });
    for (const link of all("nav a")) link.hidden = document.querySelector(link.hash).hidden;
    document.getElementById("matches").value = patterns.length ? `${number(total)} found` : "";
  }

  // The filter is in the fragment, since a signed link stops working if its query changes.
  function readAddress() {
    filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
    update();
  }
  filter.addEventListener("input", () => {
    update();
    const fragment = filter.value && `#${new URLSearchParams({ filter: filter.value })}`;
    history.replaceState(null, "", location.href.split("#")[0] + fragment);
  });
  addEventListener("hashchange", readAddress);
  for (const link of all("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault(); // The link's own fragment would replace the filter's.
      const section = document.querySelector(link.hash);
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    });
  }

  for (const pre of all(".command pre")) {
    const button = addButton(pre.parentNode, "Copy", () => copy(pre, button));
    button.setAttribute("aria-live", "polite");
    button.addEventListener("blur", () => (button.textContent = "Copy"));
  }

  const bar = document.querySelector("nav");
  new ResizeObserver(() => root.style.setProperty("--bar", `${bar.offsetHeight}px`)).observe(bar);
  addEventListener("beforeprint", () => all("td details").forEach((list) => (list.open = true)));
  addEventListener("afterprint", () => cards.forEach(show));
  readAddress();
  root.classList.remove("loading");
}

root.classList.add("loading");
addEventListener("DOMContentLoaded", start);
