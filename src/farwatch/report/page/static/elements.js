"use strict";
// The parts that views are built from. Text only ever enters the page as text nodes.

/** el("td.tight", {title: "…"}, child, …) */
function el(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (parts[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(parts.shift())) {
      if (key.startsWith("on")) node[key] = value;
      else if (value != null && value !== false) node.setAttribute(key, value);
    }
  }
  return fill(node, ...parts);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((c) => c != null && c !== false && c !== ""));
  return node;
}

/** Redraws only when the data has changed, so that a live page keeps its focus and selection. */
function redrawn(node, draw) {
  let shown;
  const update = (data) => {
    const text = JSON.stringify(data);
    if (text !== shown) fill(node, draw(data));
    shown = text;
  };
  return { node, update };
}

const number = (value) => value.toLocaleString("en-US");
const query = (names) => new URLSearchParams(Object.entries(names).filter(([, v]) => v != null));
const streamName = ({ monitor, unit }) => (unit == null ? monitor : `${monitor} on ${unit}`);
const streamLink = ({ monitor, unit }) =>
  el("a", { href: `#stream?${query({ monitor, unit })}` }, streamName({ monitor, unit }));

const SIGNS = { critical: "✖", warning: "▲", ok: "✔", silent: "⊘", unknown: "?", none: "–" };
const badge = (tone, text) =>
  el(`span.badge.${tone}`, el("span", { "aria-hidden": "true" }, `${SIGNS[tone]} `), text);

/** A rate against its limit, which stands at the middle of the gauge. */
function figure({ value, text, limit, detail, provisional }) {
  const isJudged = value != null && limit != null;
  const width = limit ? Math.min(100, (50 * value) / limit) : value ? 100 : 0;
  return el(
    "div.figure",
    el(
      isJudged && value > limit ? "span.over" : "span",
      el("b", text),
      isJudged && el("span.gauge", el("i", { style: `width:${width}%` })),
    ),
    detail && el("small", detail),
    provisional && el("small.provisional", `provisional ${provisional}`),
  );
}

function tiles(items) {
  const tile = ([name, value, below]) =>
    el("div", el("small", name), el("b", value), below && el("small", below));
  return el("div.tiles", items.map(tile));
}

function matrix(m) {
  const cell = (kind, key, name) =>
    el(kind, el("span", { "data-count": key }, number(m[key])), el("small", name));
  return [
    el(
      "table.matrix",
      el("thead", el("tr", el("th"), el("th", "Alarm"), el("th", "No alarm"))),
      el(
        "tbody",
        el("tr", el("th", "Faulty"), cell("td", "tp", "detected"), cell("td.wrong", "fn", "missed")),
        el("tr", el("th", "Normal"), cell("td.wrong", "fp", "false alarms"), cell("td", "tn", "quiet")),
      ),
    ),
    tiles(m.rates),
    m.rates.some((rate) => rate[2]) && el("small", "Ranges are 95% intervals."),
  ];
}

const collator = new Intl.Collator("en", { numeric: true });
const PAGE_ROWS = 100;

/**
 * A table that can be searched and sorted, and draws only the rows that have been asked for.
 * A column is {title, cell, key, kind, labelled, when}. `words` gives a row's searchable text.
 */
function list({ title, empty, columns, words, cut = "", first = PAGE_ROWS, searchFrom = 8 }) {
  let data = { rows: [] }, sorting = null, most = first;
  const search = el("input", {
    type: "search", placeholder: "Search", "aria-label": `Search ${title}`,
    oninput: () => { most = first; refresh(); },
  });

  function sortBy(title) {
    sorting = { title, sign: sorting?.title === title ? -sorting.sign : 1 };
    refresh();
  }

  function sorted(rows) {
    const { key } = columns.find((column) => column.title === sorting.title);
    return rows.map((row) => [key(row), row]).sort(([a], [b]) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return sorting.sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
    }).map(([, row]) => row);
  }

  const heading = (column) => el(
    "th",
    { "aria-sort": sorting?.title === column.title && (sorting.sign > 0 ? "ascending" : "descending") },
    column.key ? el("button", { onclick: () => sortBy(column.title) }, column.title) : column.title,
  );

  const body = redrawn(el("div"), ({ rows, found, total }) => {
    if (!rows.length) return el("p.soft", data.rows.length ? "Nothing matches." : empty);
    const shown = columns.filter((column) => !column.when || data.rows.some(column.when));
    const cell = (row, { kind = "td", labelled, title, cell }) =>
      el(kind, { "data-label": labelled && title }, cell(row));
    const more = () => { most += 5 * PAGE_ROWS; refresh(); };
    return [
      el("table.list", el("thead", el("tr", shown.map(heading))),
        el("tbody", rows.map((row) => el("tr", shown.map((column) => cell(row, column)))))),
      found > rows.length && el("p", el("button", { onclick: more }, "Show more"),
        el("span.soft", ` ${number(rows.length)} of ${number(found)}`)),
      total > data.rows.length && el("p.note", `This page holds ${cut} ${number(data.rows.length)} of ${number(total)}.`),
    ];
  });

  function refresh() {
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    let rows = data.rows.filter((row) => terms.every((term) => words(row).toLowerCase().includes(term)));
    if (sorting) rows = sorted(rows);
    search.hidden = data.rows.length < searchFrom && !search.value;
    const visible = rows.slice(0, most).map(({ detail, ...row }) => row);
    body.update({ rows: visible, found: rows.length, total: data.total, sorting });
  }

  const node = el("section", { "aria-label": title }, el("div.bar", el("h2", title), search), body.node);
  return { node, update: (fresh) => { data = fresh; refresh(); } };
}
