// The charts. On a time axis, a position is milliseconds since 1970, or a sample number.

const COLOURS = { score: "#2b5f9e", ink: "#1c2530", wrong: "#c62f24", miss: "#7b2fa8", fault: "#e69f00", ok: "#1b6e3c", soft: "#8592a3" };
const PLOT_OPTIONS = {
  responsive: true, displaylogo: false, showSendToCloud: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};

/** Plotly reads tags and entities in text. */
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const position = (time) => (typeof time === "string" ? Date.parse(time) : time);
const axisTime = (at, hasDates) => (hasDates ? new Date(at).toISOString().slice(0, -1) : at);
const fromAxis = (value) => {
  if (typeof value !== "string") return value;
  const [day, clock = "00"] = value.split(/[ T]/);
  return Date.parse(`${day}T${clock.length === 2 ? `${clock}:00` : clock}Z`);
};
const axis = (title, more) => ({ title: { text: title, standoff: 6 }, gridcolor: "#eceff3", zeroline: false, automargin: true, ...more });
const PERCENT = { tickformat: ".3~%" };

let plotlyReady;

/** Plotly takes over a second to start, so it waits until a chart is wanted. */
function loadPlotly() {
  return (plotlyReady ??= new Promise((resolve, reject) => {
    const { textContent, dataset } = document.getElementById("plotly");
    const onerror = () => { plotlyReady = null; reject(new Error("Plotly did not load")); };
    document.head.append(el("script", { src: dataset.src, onload: resolve, onerror }, textContent));
    if (!dataset.src) resolve();
  }));
}

const unplot = (node) => window.Plotly?.purge(node);

async function plot(node, traces, layout, options) {
  await loadPlotly();
  const font = { family: getComputedStyle(node).fontFamily, size: 12, color: COLOURS.ink };
  const legend = { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" };
  const frame = { font, legend, showlegend: true, margin: { l: 50, r: 10, t: 30, b: 40 }, hovermode: "closest" };
  const shown = traces.filter((trace) => trace && trace.x.length);
  const isNarrow = node.clientWidth < 600;
  return Plotly.react(node, shown, { ...frame, ...layout }, { ...PLOT_OPTIONS, ...(isNarrow && { displayModeBar: false }), ...options });
}

function timeChart(node, detail, hasDates, layout, options) {
  const { series } = detail, x = (at) => axisTime(at, hasDates);
  const positions = ({ steps }) => { let at = 0; return steps.map((step) => (at += step)); };
  const points = (line) => ({ x: positions(line).map(x), y: line.values });
  const every = [...positions(series.score), ...positions(series.bad)];
  const first = Math.min(...every), last = Math.max(...every);
  const level = (value, yaxis, name, showlegend) => ({
    x: [x(first), x(last)], y: [value, value], yaxis, name, showlegend, mode: "lines",
    hoverinfo: "skip", line: { color: COLOURS.ink, dash: "dash", width: 1.2 },
  });
  // Each change of the settings holds the threshold that was in force up to it.
  const changes = (detail.changes ?? []).filter((change) => position(change.time) >= first);
  const steps = [...changes.map((c) => [Math.min(position(c.time), last), c.threshold]), [last, detail.threshold]];
  const threshold = {
    ...level(null, "y2", "threshold, limit", true),
    x: steps.flatMap(([at], index) => [x(steps[index - 1]?.[0] ?? first), x(at)]), y: steps.flatMap(([, value]) => [value, value]),
  };
  const shown = changes.filter((change) => position(change.time) <= last);
  const changeMarks = {
    x: shown.flatMap((c) => [x(position(c.time)), x(position(c.time)), null]), y: shown.flatMap(() => [0, 0.96, null]),
    text: shown.flatMap((c) => Array(3).fill(inert(c.text))), hoverinfo: "text", yaxis: "y", name: "settings changed",
    mode: "lines+markers", line: { color: COLOURS.ink, dash: "dot", width: 1 }, marker: { symbol: "triangle-down", size: 8 },
  };
  const marks = (line, name, symbol, color) => ({
    ...points(line), name, mode: "markers", marker: { symbol, color, size: line.values.length > 300 ? 4 : 7 },
  });

  // Bands lie on an axis of their own, which is as tall as all three panels.
  const band = (spans, name, style) => ({
    x: spans.flatMap(([from, to]) => [x(from), x(from), x(to), x(to), x(from), null]),
    y: spans.flatMap(() => [0, 1, 1, 0, 0, null]),
    yaxis: "y", name, mode: "lines", fill: "toself", hoverinfo: "skip", ...style,
  });
  const spans = detail.spans
    .map(([fault, start, end]) => [Math.max(position(start), first), Math.min(position(end) ?? last, last), fault])
    .filter(([from, to]) => from <= to);
  const pending = detail.pending && [[Math.max(position(detail.pending[0]), first), last]].filter(([from, to]) => from < to);
  const names = {
    x: spans.map(([from, to]) => x((from + to) / 2)), y: spans.map(() => 0.985), yaxis: "y", showlegend: false,
    text: spans.map((span) => inert(span[2].slice(0, 60))), hoverinfo: "text", marker: { opacity: 0 },
    mode: spans.length * 90 < node.clientWidth ? "text" : "markers", textfont: { color: "#7a5200" }, cliponaxis: false,
  };

  const alerts = detail.alerts.rows.filter((a) => position(a.time) >= first && position(a.time) <= last);
  const events = (name, tones, symbol, color) => {
    const own = alerts.filter((alert) => tones.includes(alert.tone));
    return {
      x: own.map((a) => x(position(a.time))), y: own.map((a) => (a.is_far ? 0.485 : 0.235)), yaxis: "y", name, mode: "markers",
      text: own.map((a) => inert(`${a.event}: ${a.sentence}`).replaceAll(". ", ".<br>")), hoverinfo: "text",
      marker: { symbol, color, size: 10, line: { color: "#fff", width: 1 } },
    };
  };
  const rate = (line, yaxis, name) => ({
    ...points(line), yaxis, name, showlegend: false, mode: "lines", line: { color: COLOURS.score, width: 1.6 },
  });

  const scores = series.score.values.filter((value) => value != null);
  const isLog = Math.min(...scores) > 0 && Math.max(...scores) > 30 * (detail.threshold || Infinity) && detail.threshold > 0;
  const highestFar = Math.max(0.001, ...series.far.values, ...detail.limits.filter((l) => l.is_far).map((l) => l.level));
  const traces = [
    band(spans, "fault", { fillcolor: "#e69f0030", line: { width: 0.6, color: "#e69f0090" } }),
    pending && band(pending, "provisional", { line: { width: 0 }, fillpattern: { shape: "/", fgcolor: "#aab4c0", bgcolor: "#f5f6f8", size: 7 } }),
    names,
    { x: positions(series.bad).map(x), y: series.bad.values.map(() => 0.525), yaxis: "y", name: "bad score", mode: "markers",
      hoverinfo: "x+name", marker: { symbol: "line-ns-open", color: COLOURS.soft, size: 9 } },
    { ...points(series.score), yaxis: "y2", name: "score", mode: "lines", line: { color: "#5b8cc4", width: 1 } },
    detail.threshold != null && threshold,
    changeMarks,
    { ...marks(series.false_alarms, "false alarm", "x", COLOURS.wrong), yaxis: "y2" },
    { ...marks(series.misses, "missed", "circle-open", COLOURS.miss), yaxis: "y2" },
    rate(series.far, "y3", "FAR"),
    rate(series.fdr, "y4", "FDR"),
    ...detail.limits.map((limit) => level(limit.level, limit.is_far ? "y3" : "y4", "limit", false)),
    events("critical alert", ["critical", "silent"], "diamond", COLOURS.wrong),
    events("breached", ["warning"], "triangle-up", COLOURS.fault),
    events("ended", ["ok"], "square", COLOURS.ok),
  ];
  // Plotly drops an axis that no trace uses.
  const anchors = ["y", "y2", "y3", "y4"].map((yaxis) => ({ x: [x(first)], y: [null], yaxis, showlegend: false, hoverinfo: "skip" }));
  const panel = (title, domain, more) => axis(title, { domain, anchor: "x", fixedrange: true, ...more });
  return plot(node, [...anchors, ...traces], {
    plot_bgcolor: "#0000",
    xaxis: axis(hasDates ? "UTC" : "Sample", { type: hasDates ? "date" : "linear", anchor: "y4", showgrid: false, showline: true, linecolor: "#b9c2cd", range: first < last ? [x(first), x(last)] : undefined }),
    yaxis: { domain: [0, 1], range: [0, 1], visible: false, fixedrange: true },
    yaxis2: panel("Score", [0.54, 0.97], isLog ? { type: "log", dtick: 1 } : {}),
    yaxis3: panel("Rolling FAR", [0.27, 0.47], { ...PERCENT, range: [-0.04 * highestFar, 1.12 * highestFar] }),
    yaxis4: panel("Rolling FDR", [0, 0.22], { ...PERCENT, range: [-0.05, 1.08] }),
    selectdirection: "h",
    ...layout,
  }, options);
}

function operatingPoints(view, x, y, hovertemplate) {
  const point = (p, name, symbol, color) => p && x(p) != null && y(p) != null && {
    x: [x(p)], y: [y(p)], name, mode: "markers", cliponaxis: false, hovertemplate: `threshold ${p.title}<br>${hovertemplate}`,
    marker: { symbol, color, size: 13, line: { color: "#fff", width: 1.5 } },
  };
  return [point(view.suggested, "suggested", "star", COLOURS.ok), point(view.today, "today", "circle", COLOURS.wrong)];
}

function curveTrace({ curve }, x, y, hover) {
  return {
    x, y, customdata: curve.threshold, showlegend: false, mode: "lines", line: { color: COLOURS.score, width: 2 },
    hovertemplate: `threshold %{customdata}<br>${hover}<extra></extra>`,
  };
}

function allowed(left, right, bottom) {
  return {
    x: [left, left, right, right, left], y: [bottom, 1, 1, bottom, bottom], name: "within the limits", mode: "lines",
    fill: "toself", fillcolor: "#1b6e3c22", line: { width: 1, color: "#1b6e3c88", dash: "dot" }, hoverinfo: "skip",
  };
}

function rocChart(node, view) {
  // The choice is made among small rates, so FAR is on a log scale, with 0 at its left edge.
  const least = Math.min(...view.curve.far.filter(Boolean), view.most_far || 1, 0.01) / 2;
  const placed = (far) => far == null ? null : Math.max(far, least);
  const hasLimits = view.most_far != null || view.least_fdr != null;
  const trace = curveTrace(view, view.curve.far.map(placed), view.curve.fdr, "FAR %{text:.3~%}<br>FDR %{y:.3~%}");
  const decades = Array.from({ length: 9 }, (_, power) => 10 ** -power).filter((tick) => tick > 1.9 * least);
  return plot(node, [
    hasLimits && allowed(least, placed(view.most_far ?? 1), view.least_fdr ?? 0),
    { ...trace, text: view.curve.far },
    ...operatingPoints(view, (p) => placed(p.far), (p) => p.fdr, "FDR %{y:.3~%}"),
  ], {
    uirevision: "kept",
    xaxis: axis("False alarm rate", { type: "log", range: [Math.log10(least), 0], tickvals: [least, ...decades],
      ticktext: ["0", ...decades.map((tick) => `${Number((100 * tick).toPrecision(1))}%`)] }),
    yaxis: axis("Fault detection rate", { ...PERCENT, range: [-0.02, 1.03] }),
  });
}

function precisionChart(node, view) {
  const hover = "FDR %{x:.3~%}<br>precision %{y:.3~%}", whole = { ...PERCENT, range: [-0.02, 1.03] };
  return plot(node, [
    curveTrace(view, view.curve.fdr, view.curve.precision, hover),
    ...operatingPoints(view, (p) => p.fdr, (p) => p.precision, hover),
  ], { uirevision: "kept", xaxis: axis("Fault detection rate (recall)", whole), yaxis: axis("Precision", whole) });
}

function scoreChart(node, { scores, today, suggested }) {
  const top = 1.05 * Math.max(...scores.normal, ...scores.faulty);
  const shape = (shares, name, color, pattern) => shares.some(Boolean) && {
    x: scores.edges, y: [...shares, shares.at(-1)], name, mode: "lines", fill: "tozeroy",
    fillpattern: { shape: pattern, fgcolor: `${color}77`, bgcolor: `${color}22`, size: 6 }, fillcolor: `${color}33`,
    line: { color, shape: "hv", width: 1.5 }, hovertemplate: "%{y:.3~%} from %{x:.4g}",
  };
  const rule = (point, name, color, dash) => point?.threshold != null && {
    x: [point.threshold, point.threshold], y: [0, top], name, mode: "lines", line: { color, dash, width: 2 },
    hovertemplate: `threshold ${point.title}`,
  };
  return plot(node, [
    shape(scores.normal, "normal", COLOURS.score, ""), shape(scores.faulty, "faulty", COLOURS.fault, "/"),
    rule(today, "today", COLOURS.wrong, "solid"), rule(suggested, "suggested", COLOURS.ok, "dash"),
  ], {
    uirevision: "kept", xaxis: axis("Score", scores.is_log ? { type: "log", dtick: 1 } : {}),
    yaxis: axis("Share of its class", { ...PERCENT, range: [0, top] }),
  });
}
