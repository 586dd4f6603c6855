"use strict";
// Long lists show their first entries only, which keeps a large cluster's page quick.
const AT_FIRST = 30;
const filter = document.getElementById("filter");
const textOf = (element) => element.textContent.toLowerCase();

const cards = [...document.querySelectorAll("article")].map((element) => {
  const shared = [...element.querySelectorAll("h3, .facts")].map(textOf).join(" ");
  const entries = [...element.querySelectorAll(".list > *")].map((entry) => [entry, textOf(entry)]);
  const more = document.createElement("button");
  const card = { element, shared, entries, more, limit: AT_FIRST };
  more.addEventListener("click", () => {
    card.limit = Infinity;
    update();
  });
  element.append(more);
  return card;
});

function update() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  let total = 0;
  for (const { element, shared, entries, more, limit } of cards) {
    const wanted = words.filter((word) => !shared.includes(word));
    let found = entries.length || wanted.length ? 0 : 1;
    for (const [entry, text] of entries) {
      entry.hidden = !wanted.every((word) => text.includes(word)) || ++found > limit;
    }
    element.hidden = !found;
    more.hidden = found <= limit;
    more.textContent = `Show all ${found.toLocaleString("en")}`;
    total += found;
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("article:not([hidden])");
  }
  document.getElementById("matches").value = words.length ? `${total} found` : "";
}

filter.addEventListener("input", update);
update();
