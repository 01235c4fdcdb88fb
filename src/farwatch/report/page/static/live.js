// What only the dashboard has: the daemon as a source, its token, and the editing of fault windows.

const TOKEN_KEY = "farwatch token";
const PATIENCE_MS = 10000;

class Refusal extends Error {
  constructor(status, message) { super(message); this.status = status; }
}

async function request(path, { method, body, patience } = {}) {
  const token = localStorage.getItem(TOKEN_KEY);
  const reply = await fetch(path, {
    method, body: body && JSON.stringify(body), headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: patience && AbortSignal.timeout(patience),
  });
  const answer = await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, answer.error);
  return answer;
}

function daemonSource() {
  let tradeoff = {};
  return {
    isLive: true,
    summary: (page) => request(`view/summary?page=${page}`, { patience: 12 * PATIENCE_MS }),
    stream: ({ monitor, unit, pending }, range) =>
      pending == null ? null : request(`view/stream?${query({ monitor, unit, ...range })}`, { patience: 12 * PATIENCE_MS }),
    async tradeoff({ monitor }) {
      if (tradeoff.monitor !== monitor || Date.now() > tradeoff.until) {
        const view = await request(`view/tradeoff?${query({ monitor })}`, { patience: 12 * PATIENCE_MS });
        tradeoff = { monitor, view, until: Date.now() + 15000 };
      }
      return tradeoff.view;
    },
    async change(method, id, body) {
      await request(`api/v1/faults/${encodeURIComponent(id)}`, { method, body });
      tradeoff = {};
      refresh();
    },
  };
}

function tokenForm() {
  const token = el("input", { type: "password", required: true, autocomplete: "current-password", pattern: "[!-~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    localStorage.setItem(TOKEN_KEY, token.value);
    show();
  };
  const wasWrong = localStorage.getItem(TOKEN_KEY) != null;
  localStorage.removeItem(TOKEN_KEY);
  return el("section", el("form", { onsubmit }, el("h1", "Sign in"),
    wasWrong && el("p.problem", "That token was not accepted."),
    el("label", "The daemon's token", token), el("button.main", "Sign in")));
}

/** Logs a new window, or corrects or withdraws one that has an id. */
function faultDialog(source, window, { hasDates, unit, faults, zoom }) {
  const field = (label, name, more) =>
    el("label", label, el("input", { name, value: window[name] ?? "", autocomplete: "off", ...more }));
  const problem = el("p.problem", { role: "alert", hidden: true });
  const zone = hasDates ? " (UTC)" : " (sample)";
  const zoned = (time) => (hasDates && /^\d{4}-\d\d-\d\d[ T][\d:.]+$/.test(time) ? `${time}Z` : time);

  async function attempt(method, body) {
    for (const button of form.querySelectorAll("button")) button.disabled = true;
    try {
      await source.change(method, window.id, body);
      dialog.close();
    } catch (error) {
      fill(problem, error instanceof Refusal ? error.message : "The daemon did not answer. Try again.").hidden = false;
      for (const button of form.querySelectorAll("button")) button.disabled = false;
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    const { fault, start, end, everywhere } = Object.fromEntries(new FormData(form));
    attempt("PUT", { fault, start: zoned(start.trim()), end: zoned(end.trim()), unit: everywhere ? null : unit });
  }

  const isNew = !window.id;
  // The id is fixed before the first attempt, so that a second one cannot log the window twice.
  window = { id: `page-${Date.now().toString(36)}-${Math.random().toString(36).slice(2, 6)}`, ...window };
  const action = (text, onclick) => el("button", { type: "button", onclick }, text);
  const form = el("form", { onsubmit },
    el("h2", isNew ? "Log a fault window" : "Correct this fault window"),
    field("Fault", "fault", { required: true, list: "faults" }),
    el("datalist", { id: "faults" }, [...new Set([...faults, "ignore"])].map((value) => el("option", { value }))),
    field(`Start${zone}`, "start", { required: true }),
    field(`End${zone}`, "end", { placeholder: "still open" }),
    unit != null && el("label", el("input", { type: "checkbox", name: "everywhere", checked: !isNew && window.unit == null }), "On every unit"),
    el("small", "It applies to every monitor of the unit. The name “ignore” takes the time out of all counts."),
    problem,
    el("p.bar", el("button.main", "Save"),
      zoom && action("Zoom here instead", () => { dialog.close(); zoom(); }),
      !isNew && action("Withdraw", () => attempt("DELETE")),
      action("Cancel", () => dialog.close())));
  const dialog = el("dialog", { onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

const SPANS = [["Latest"], ["1 h", 3600], ["8 h", 28800], ["24 h", 86400], ["7 d", 604800], ["All", 1e12]];

/** The live parts of a stream's page. */
function liveStream(source, { unit }, chart) {
  let range = {}, hasDates = true, faults = [], isHeld = false, isWired = false;
  const look = (wanted) => { range = wanted; refresh(); };
  const open = (window, zoom) => faultDialog(source, window, { hasDates, unit, faults, zoom });
  const controls = redrawn(el("div.bar"), () => [
    el("h2", "Score and rates"),
    SPANS.filter(([, span]) => hasDates || !(span < 1e12)).map(([name, span]) =>
      el("button", { "aria-pressed": String(range.span === span && range.end == null), onclick: () => look({ span }) }, name)),
    el("button", { onclick: () => open({}) }, "Log a fault"),
  ]);
  const plain = (time) => String(time ?? "").replace("T", " ").replace("Z", "");
  const logged = list({
    title: "Logged faults", empty: "None has been logged.", first: 10,
    words: (row) => `${row.fault} ${row.start} ${row.id}`,
    columns: [
      { title: "Fault", cell: (row) => row.fault, key: (row) => row.fault },
      { title: "From", kind: "td.tight", cell: (row) => plain(row.start), key: (row) => position(row.start) },
      { title: "To", kind: "td.tight", labelled: true, cell: (row) => plain(row.end) || "still open" },
      { title: "", cell: (row) => row.origin === "file" ? el("span.soft", "from the fault file")
        : el("button", { onclick: () => open({ ...row, start: plain(row.start), end: plain(row.end) }) }, "Correct or withdraw") },
    ],
  });

  function onSelected(event) {
    const ends = event?.range?.x?.map(fromAxis).sort((a, b) => a - b);
    if (!ends) return;
    const step = hasDates && ends[1] - ends[0] > 20000 ? 1000 : 1, perSecond = hasDates ? 1000 : 1;
    const [start, end] = ends.map((at) => plain(axisTime(Math.round(at / step) * step, hasDates)).replace(".000", ""));
    open({ start, end }, () => look({ span: (ends[1] - ends[0]) / perSecond, end: ends[1] / perSecond }));
    Plotly.update(chart, { selectedpoints: null }, { selections: [] });
  }

  // A chart that moved under the pointer would change what is being selected.
  chart.addEventListener("pointerdown", () => {
    isHeld = true;
    const release = () => { isHeld = false; };
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, release, { once: true, capture: true });
  }, true);

  return {
    controls: controls.node, logged, range: () => range,
    async update(detail, dated) {
      hasDates = dated;
      faults = [...detail.logged.map((row) => row.fault), ...detail.spans.map(([fault]) => fault)];
      controls.update({ range, hasDates });
      logged.update({ rows: detail.logged.toReversed() });
      if (isHeld || !detail.series) return;
      // A window that is logged but still pending is not in the report yet.
      const counted = new Set(detail.spans.map((span) => JSON.stringify(span.slice(0, 2))));
      const waiting = detail.logged.map((w) => [w.fault, w.start, w.end]).filter((span) => !counted.has(JSON.stringify(span.slice(0, 2))));
      const spans = [...detail.spans, ...waiting.filter(([, start]) => detail.pending && position(start) > position(detail.pending[0]))];
      await timeChart(chart, { ...detail, spans }, hasDates, { dragmode: "select" }, { modeBarButtons: [["toImage"]] });
      if (!isWired) chart.on("plotly_selected", onSelected);
      isWired = true;
    },
  };
}
