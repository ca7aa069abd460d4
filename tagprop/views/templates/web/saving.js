// What the owner decides waits in an outbox, and is sent in order until the server has it. A step has an id,
// so to send it twice does no harm. The browser keeps the outbox, in case the tab is closed first.
const PATIENCE = 20_000, SLOW = 2000, LONGEST_PAUSE = 5000;
const newId = () => [...crypto.getRandomValues(new Uint8Array(16))].map(byte => byte.toString(16).padStart(2, "0")).join("");
const outbox = [], outboxKey = `unsent ${Date.now()} ${newId()}`;
let sending = Promise.resolve();

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The server answers with error ${response.status}.` }));
  throw new Error(detail, { cause: response.status });
}

async function pageAt(url) {
  return new DOMParser().parseFromString(await (await ask(url)).text(), "text/html");
}

const post = (url, body, signal) =>
  ask(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal })
    .then(response => response.json());

function keepOutbox() {
  if (outbox.length) localStorage.setItem(outboxKey, JSON.stringify(outbox));
  else localStorage.removeItem(outboxKey);
  document.body.ariaBusy = outbox.length > 0;
  if (!outbox.length || one('#troubles [data-topic="unsent"]')) tellOfUnsent();
}

let delay = "";
function tellOfUnsent(cause = delay) {
  delay = cause;
  warn(outbox.length ? `${cause} Steps that are not saved yet: ${outbox.length}. They are kept, and sent again.` : "", "unsent");
}

async function deliver({ url, body }) {
  for (let pause = 250; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    const timer = setTimeout(tellOfUnsent, SLOW, "The server is slow.");
    try {
      return await post(url, body, AbortSignal.timeout(PATIENCE));
    } catch (error) {
      if (error.cause >= 400 && error.cause < 500 && error.cause !== 401) throw new Error(`Not saved. ${error.message}`);
      tellOfUnsent(error.cause === 401 ? "Sign in again, in another tab." : error.message);
    } finally {
      clearTimeout(timer);
    }
    await new Promise(resume => setTimeout(resume, pause));
  }
}

// It fails only where the server refuses. `isNeeded` is asked once the earlier steps are through.
function save(url, body, isNeeded = () => true) {
  const entry = { url, body };
  outbox.push(entry);
  keepOutbox();
  const saved = sending.then(() => (isNeeded() ? deliver(entry) : { recorded: 0, states: [] })).finally(() => {
    outbox.shift();
    keepOutbox();
  });
  sending = saved.catch(() => {});
  return saved;
}

function takeStep(choices) {
  const step = { id: newId(), recorded: 0 };
  step.saved = save("/api/steps", { step: step.id, choices, shown_at: document.body.dataset.shownAt }).then(outcome => {
    step.recorded = outcome.recorded;
    const gone = outcome.states.filter(({ state }) => state === "gone").length, others = choices.length - outcome.recorded - gone;
    if (gone) warn(`Left out, as they are no longer in the collection: ${gone}.`);
    if (others) warn(`Left as they were, as they had been decided elsewhere: ${others}.`);
    return outcome;
  });
  step.undo = () => save(`/api/steps/${step.id}/undo`, {}, () => step.recorded > 0);
  return step;
}

// Leaving the page must not hide a warning that came with the last step.
async function onceSaved(leave) {
  const before = all("#troubles p");
  while (outbox.length) await sending;
  await new Promise(resume => setTimeout(resume));
  const fresh = all("#troubles p").filter(notice => !before.includes(notice));
  addEventListener("pagehide", () => {
    const texts = fresh.filter(notice => notice.isConnected).map(notice => notice.firstChild.textContent);
    sessionStorage.setItem("troubles", JSON.stringify(texts));
  });
  leave();
}

for (const text of JSON.parse(sessionStorage.getItem("troubles") ?? "[]")) warn(text);
sessionStorage.removeItem("troubles");

addEventListener("beforeunload", event => outbox.length && event.preventDefault());

for (const key of Object.keys(localStorage).filter(key => key.startsWith("unsent ")).sort()) {
  const saves = JSON.parse(localStorage.getItem(key)).map(({ url, body }) => save(url, body));
  localStorage.removeItem(key);
  Promise.all(saves).then(() => say(`Steps from an earlier page that are saved now: ${saves.length}. Reload to see them.`), complain);
}
