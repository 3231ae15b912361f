// Tabs and tables. Names only ever become text nodes, and rows are rebuilt only when their
// names change, so that a button stays under the finger while its figures run.

import { colourOf } from "./paint.js";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function rebuilt(container, key, build) {
  if (container.dataset.key === JSON.stringify(key)) return;
  container.dataset.key = JSON.stringify(key);
  container.replaceChildren(...build());
}

export function showTabs(nav, cameras, chosen, choose) {
  const names = cameras.map(({ name }) => name);
  rebuilt(nav, names, () => names.map((name) => element("button", { onclick: () => choose(name) }, name)));
  cameras.forEach(({ name, health, source }, index) => {
    const tab = nav.children[index];
    tab.title = source;
    tab.dataset.health = health;
    tab.setAttribute("aria-current", name === chosen);
  });
}

export function showSentences(card, sentences) {
  rebuilt(card, sentences, () => sentences.map((text) => element("p", {}, text)));
}

// A row is [name, ...figures], and an action is [symbol, label, function of the name].
export function showTable(card, headings, rows, actions, coloured = false) {
  const row = ([name, ...figures], index) => {
    const swatch = element("span", { className: "swatch", hidden: !coloured });
    swatch.style.background = colourOf(index);
    const buttons = actions.map(([symbol, label, act]) =>
      element("button", { title: label, ariaLabel: `${label} ${name}`, onclick: () => act(name) }, symbol),
    );
    const cells = [...figures.map(() => element("td")), element("td", {}, ...buttons)];
    return element("tr", {}, element("th", { title: name }, swatch, name), ...cells);
  };
  rebuilt(card, rows.map(([name]) => name), () => {
    const head = element("tr", {}, ...[...headings, ""].map((text) => element("th", {}, text)));
    const parts = [element("thead", {}, head), element("tbody", {}, ...rows.map(row))];
    return rows.length ? [element("table", {}, ...parts)] : [];
  });
  card.querySelectorAll("tbody tr").forEach(({ cells }, index) => {
    rows[index].slice(1).forEach((figure, i) => (cells[i + 1].textContent = figure.toLocaleString()));
  });
}
