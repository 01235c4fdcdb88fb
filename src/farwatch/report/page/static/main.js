// Chooses the view from the address, and keeps it up to date.

const POLL_MS = 2000;
const main = document.querySelector("main"), lost = document.getElementById("lost");
const packed = document.getElementById("data");
const source = packed ? fileSource() : daemonSource();
let view, timer, turn = 0, heardAt = null;

function fileSource() {
  const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
  const whole = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return { isLive: false, summary: () => whole, stream: (row) => row.detail, tradeoff: (row) => row.tradeoff };
}

function show() {
  const [name, ...rest] = location.hash.slice(1).split("?");
  const known = Object.hasOwn(VIEWS, name) ? name : "overview";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${known}` ? "page" : null;
  for (const chart of main.querySelectorAll(".chart")) unplot(chart);
  view = VIEWS[known](source, new URLSearchParams(rest.join("?")));
  view.name = known;
  fill(main, view.nodes);
  scrollTo(0, 0);
  return refresh();
}

const clock = (date) => `${date.toISOString().slice(11, 19)} UTC`;

function setLost(reason) {
  const since = heardAt ? `These figures are from ${clock(heardAt)}.` : "There are no figures yet.";
  fill(lost, reason && `${reason} ${since} Trying again.`).hidden = !reason;
  document.body.classList.toggle("is-lost", Boolean(reason));
  if (reason) document.title = "NO CONNECTION · farwatch";
}

async function refresh() {
  const own = ++turn, started = Date.now();
  clearTimeout(timer);
  // A cut cable gives no error, only silence.
  const watchdog = source.isLive && setTimeout(() => own === turn && setLost("No answer from the daemon."), PATIENCE_MS);
  try {
    const summary = await source.summary(view.name);
    if (own !== turn) return;
    await view.update(summary);
    heardAt = new Date();
    setLost(null);
    document.title = `${summary.verdict} · farwatch`;
    const signOut = () => { localStorage.removeItem(TOKEN_KEY); location.reload(); };
    fill(document.getElementById("origin"), source.isLive ? `● Live, ${clock(heardAt)}` : summary.title,
      source.isLive && localStorage.getItem(TOKEN_KEY) != null && el("a", { href: "#", onclick: signOut }, "Sign out"));
  } catch (error) {
    if (!source.isLive) throw error;
    if (own !== turn) return;
    if (error.status === 401) {
      setLost(null);
      view = { nodes: [tokenForm()], update() {} };
      fill(main, view.nodes);
      return;
    }
    setLost(error instanceof Refusal ? `The daemon cannot answer: ${error.message}.` : "The connection to the daemon is lost.");
  } finally {
    clearTimeout(watchdog);
  }
  // A large plant is asked less often, so that its viewers do not slow it.
  if (source.isLive && own === turn) timer = setTimeout(poll, Math.min(Math.max(POLL_MS, 4 * (Date.now() - started)), 30000));
}

function poll() {
  if (!document.hidden) refresh();
}

addEventListener("hashchange", show);
document.addEventListener("visibilitychange", () => source.isLive && !main.querySelector("form") && poll());
show();
