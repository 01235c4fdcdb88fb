// Each view gives its nodes, and an `update` that takes the summary. A source has the rest.

const STREAM_COLUMN = { title: "Stream", cell: streamLink, key: streamName };
const pairColumn = (title, name, key = (row) => row[name][0]) =>
  ({ title, kind: "td.tight", labelled: true, cell: (row) => row[name][1], key });

function windowList(withStream) {
  return list({
    title: "Fault windows", empty: "No fault is known.", cut: "the least detected", first: 25,
    words: (row) => `${streamName(row)} ${row.fault} ${row.when}`,
    columns: [
      withStream && STREAM_COLUMN,
      { title: "Fault", labelled: true, cell: (row) => row.fault, key: (row) => row.fault },
      { title: "From", kind: "td.tight.wide", cell: (row) => [row.when, el("span.soft", row.until)], key: (row) => position(row.start) },
      pairColumn("FDR", "fdr"),
      pairColumn("Delay", "delay", (row) => row.delay[0] ?? Number.MAX_VALUE),
      pairColumn("FAR before", "far_before"),
      { title: "Driven by", cell: (row) => row.drivers, when: (row) => row.drivers },
    ].filter(Boolean),
  });
}

function alertList(withStream) {
  return list({
    title: "Alerts", empty: "There has been no alert.", cut: "the newest and gravest", first: withStream ? 100 : 25,
    words: (row) => `${streamName(row)} ${row.event} ${row.when} ${row.sentence}`,
    columns: [
      { title: "Time", kind: "td.tight", cell: (row) => row.when, key: (row) => position(row.time) },
      { title: "Event", cell: (row) => badge(row.tone, row.event), key: (row) => row.event },
      withStream && STREAM_COLUMN,
      { title: "What happened", kind: "td.wide", cell: (row) => row.sentence },
    ].filter(Boolean),
  });
}

const MONITOR_COLUMN = { title: "Detector", cell: (row) => row.monitor, key: (row) => row.monitor };
const RATE_COLUMNS = [pairColumn("False alarms a day", "per_day"), pairColumn("FAR", "far"), pairColumn("FDR", "fdr")];

/** A list that is there only while it has rows. */
function optionalList(title, columns) {
  const inner = list({ title, columns, first: 20, words: (row) => row.monitor });
  const node = el("div");
  return { node, update(rows) { inner.update({ rows: rows ?? [] }); if (!rows?.length) node.replaceChildren(); else if (!node.firstChild) node.append(inner.node); } };
}

const detectorList = () => optionalList("Detectors, over all units", [
  { title: "Rank", kind: "td.tight", labelled: true, cell: (row) => String(row.place ?? "-"), key: (row) => row.place, when: (row) => row.place },
  { title: "Result", cell: (row) => badge(row.tone, row.state), key: (row) => row.rank },
  { ...MONITOR_COLUMN, kind: "td.wide", cell: (row) => [row.monitor, el("small", row.why)] },
  pairColumn("Caught", "caught"), pairColumn("By luck", "luck"), ...RATE_COLUMNS,
  { ...pairColumn("Warned", "warned"), when: (row) => row.warned[0] },
  { ...pairColumn("Cost", "cost"), when: (row) => row.cost[0] != null },
]);

function overview(source) {
  const head = redrawn(el("div"), (s) => el(
    `section.verdict.${s.tone}`,
    el("h1", s.verdict), el("p.soft", s.scope),
    s.advice?.map((sentence) => el("p", sentence)),
    s.problems?.map((problem) => el("p.problem", problem)),
    s.notes.map((note) => el("p.note", note)),
    el("div.states", s.states.map(({ tone, state, count }) => badge(tone, `${number(count)} ${state}`))),
  ));
  const rate = (title, name) =>
    ({ title, kind: "td.tight", labelled: true, cell: (row) => figure(row[name]), key: (row) => row[name].value });
  const rolling = source.isLive ? "Rolling " : "";
  const streams = list({
    title: "Streams", searchFrom: 2, empty: "No scores have arrived yet.",
    words: (row) => `${streamName(row)} ${row.state}`,
    columns: [
      { title: "State", cell: (row) => badge(row.tone, row.state), key: (row) => row.rank },
      { ...STREAM_COLUMN, kind: "td.wide", cell: (row) => [streamLink(row), el("small", row.why)] },
      rate(`${rolling}FAR`, "far"), rate(`${rolling}MAR`, "mar"), rate("Bad scores", "bad"),
      { title: "Pending", kind: "td.provisional", labelled: true, cell: (row) => number(row.pending ?? 0), key: (row) => row.pending, when: (row) => row.pending },
    ],
  });
  const terms = el("small", "FAR, the false alarm rate, is the share of normal samples that raised an alarm. MAR, the missed alarm rate, is the share of faulty samples that did not. FDR, the fault detection rate, is 100% less MAR.");
  const detectors = detectorList();
  const periods = optionalList("Periods", [MONITOR_COLUMN, pairColumn("From", "start"), pairColumn("Caught", "caught"), ...RATE_COLUMNS]);
  return {
    nodes: [head.node, detectors.node, periods.node, streams.node, terms],
    update({ verdict, tone, scope, advice, problems, notes, states, streams: rows, ...summary }) {
      head.update({ verdict, tone, scope, advice, problems, notes, states });
      detectors.update(source.isLive ? [] : summary.detectors);
      periods.update(summary.periods);
      streams.update({ rows });
    },
  };
}

function streamView(source, names) {
  const key = { monitor: names.get("monitor"), unit: names.get("unit") };
  const head = redrawn(el("div"), ({ row, troubles }) => el(
    `section.verdict.${row?.tone ?? "unknown"}`,
    el("div.bar", el("h1", streamName(key)), row && badge(row.tone, row.state)),
    el("p.soft", row ? row.why[0].toUpperCase() + row.why.slice(1) + ". " : "There is no such stream here. ",
      row && el("a", { href: `#threshold?${query({ monitor: key.monitor })}` }, "Is its threshold right?")),
    troubles?.map((trouble) => el("p.note", trouble)),
  ));
  const chart = el("div.chart.tall"), caption = el("small");
  const editor = source.isLive && liveStream(source, key, chart);
  const course = el("section", editor && editor.controls, chart, caption);
  const counts = redrawn(el("section"), ({ matrix: m, provisional }) => [
    el("h2", "Samples"), matrix(m),
    provisional && el("p.provisional", `Provisional, with the pending samples: ${provisional.rates.slice(0, 3).map(([name, value]) => `${name} ${value}`).join(", ")}.`),
  ]);
  const limits = list({
    title: source.isLive ? "Limits now" : "Limits at the end of the log", empty: "It has no limits.", first: 10,
    words: (row) => `${row.name} ${row.fault}`,
    columns: [
      { title: "State", cell: (row) => badge(row.tone, row.state) },
      { title: "Limit", cell: (row) => [row.name, row.fault && el("small", `fault ${row.fault}`)] },
      { title: "Value", kind: "td.tight", cell: (row) => row.value },
    ],
  });
  const windows = windowList(false), alerts = alertList(false);
  const rest = [course, el("div.pair", counts.node, limits.node), editor && editor.logged.node, windows.node, alerts.node].filter(Boolean);
  return {
    nodes: [head.node, ...rest],
    async update(summary) {
      const row = summary.streams.find((s) => s.monitor === key.monitor && s.unit === key.unit);
      const detail = row && (await source.stream(row, editor && editor.range()));
      head.update({ row: row && { tone: row.tone, state: row.state, why: row.why }, troubles: detail?.troubles });
      for (const node of rest) node.hidden = !detail;
      if (!detail || !chart.isConnected) return;
      counts.update({ matrix: detail.matrix, provisional: detail.provisional });
      limits.update({ rows: detail.constraints });
      windows.update(detail.windows);
      alerts.update(detail.alerts);
      const { series } = detail;
      chart.hidden = !series;
      fill(caption, !series ? "There are no samples to draw." : [
        `Rates roll over the last ${detail.window}. `,
        series.rows_per_bucket > 1 && `Each ${number(series.rows_per_bucket)} samples are drawn as their highest, their lowest and their worst. `,
        detail.spans.length < detail.windows.total && `Only the ${number(detail.spans.length)} least detected faults are shaded. `,
        editor ? "Drag across the chart to log a fault, or to zoom." : "Drag to zoom, and double-click to go back.",
      ]);
      if (editor) await editor.update(detail, summary.has_dates);
      else if (series) await timeChart(chart, detail, summary.has_dates);
    },
  };
}

function monitorChoice(names, view) {
  let chosen = names.get("monitor");
  const select = el("select", { "aria-label": "Monitor", onchange() {
    chosen = select.value;
    history.replaceState(null, "", `#${view}?${query({ monitor: chosen })}`);
    refresh();
  } });
  const options = redrawn(select, (all) => all.map((name) => el("option", { value: name }, name)));
  return {
    node: select,
    of({ monitors, streams }) {
      options.update(monitors.map((row) => row.monitor));
      chosen ??= streams.find((row) => row.far.value != null)?.monitor;
      const row = monitors.find(({ monitor }) => monitor === chosen) ?? monitors[0];
      if (row && select.value !== row.monitor) select.value = row.monitor;
      return row;
    },
  };
}

function faultsView(source, names) {
  const shade = (fdr) => {
    const depth = 1 - (fdr ?? 0);
    return `background:color-mix(in oklab, #a3201a ${100 * depth}%, #e9f1fa);color:${depth > 0.62 ? "#fff" : "inherit"}`;
  };
  const cell = (c) => (c ? el("td", { style: shade(c[0]), title: c[2] }, c[1]) : el("td.soft", "-"));
  const heat = redrawn(el("section"), ({ faults, rows, is_cut }) => faults.length > 0 && [
    el("h2", "Fault detection rate, by monitor and fault"),
    el("div.scroll", el("table.heat",
      el("thead", el("tr", el("th", "Fault"), faults.map((fault) => el("th", fault)))),
      el("tbody", rows.map((row) => el("tr", el("th", row.monitor), row.cells.map(cell)))))),
    el("small", "The darker the cell, the more of that fault's samples were missed."),
    is_cut && el("p.note", "Only the worst monitors and the least detected faults are shown."),
  ]);
  const choice = monitorChoice(names, "faults"), windows = windowList(true);
  const counts = redrawn(el("div"), (m) => m && matrix(m)), detectors = detectorList();
  return {
    nodes: [detectors.node, heat.node, windows.node, el("section", el("div.bar", el("h2", "Confusion matrix, over all units"), choice.node), counts.node)],
    update(summary) {
      detectors.update(source.isLive ? summary.detectors : []);
      heat.update(summary.heat);
      windows.update(summary.windows);
      counts.update(choice.of(summary)?.matrix ?? null);
    },
  };
}

function thresholdView(source, names) {
  const choice = monitorChoice(names, "threshold");
  const facts = redrawn(el("div"), (view) => !view ? el("p.soft", "There are no counted samples of this monitor here.") : [
    tiles([
      ["Today's threshold", view.today.title, view.today.text],
      ["Suggested", view.suggested?.title ?? "-", view.suggested?.text],
      ["Area under ROC", view.auc], ["Average precision", view.average_precision],
    ]),
    el("p", view.suggested ? `Suggested threshold ${view.suggested.title}. ` : "", view.advice),
    el("small", view.basis, !view.curve && " Curves need both normal and faulty samples.",
      view.are_critical && " Each score is shown as the threshold at which its alarm would turn, given the delays and the deadband."),
  ]);
  const [roc, precision, scores] = [0, 1, 2].map(() => el("div.chart"));
  const curves = el("div.pair", el("section", el("h2", "Detections against false alarms (ROC)"), roc), el("section", el("h2", "Precision and recall"), precision));
  const classes = el("section", el("h2", "Scores of normal and faulty samples"), scores);
  let drawn;
  return {
    nodes: [el("section", el("div.bar", el("h1", "Threshold"), choice.node), facts.node), curves, classes],
    async update(summary) {
      const row = choice.of(summary), view = (row && (await source.tradeoff(row))) ?? null;
      facts.update(view);
      curves.hidden = !view?.curve;
      classes.hidden = !view?.scores;
      if (view === drawn || !roc.isConnected) return;
      if (row?.monitor !== roc.dataset.monitor) [roc, precision, scores].forEach(unplot);
      drawn = view;
      roc.dataset.monitor = row?.monitor;
      if (view?.curve) await Promise.all([rocChart(roc, view), precisionChart(precision, view)]);
      if (view?.scores) await scoreChart(scores, view);
    },
  };
}

function alertsView() {
  const alerts = alertList(true);
  return { nodes: [alerts.node], update: (summary) => alerts.update(summary.alerts) };
}

const VIEWS = { overview, stream: streamView, faults: faultsView, threshold: thresholdView, alerts: alertsView };
