// Runs and exports: starting one, and following it on any page.
const POLLING = 1000;
// These pages hold nothing that a reload would lose.
const followsWork = () => ["starting", "run", "export"].includes(document.body.dataset.page);

async function showSummary() {
  if (one("#summary")) one("#summary").replaceChildren(...(await pageAt("/summary")).body.children);
}
showSummary().catch(complain);

async function followWork() {
  const shown = one("#work"), fresh = one("#work", await pageAt("/progress").catch(() => document));
  const hasEnded = !("running" in fresh.dataset), hasNewResults = fresh.dataset.version !== shown.dataset.version;
  if ((hasEnded || hasNewResults) && followsWork()) return location.reload();
  if (hasNewResults) {
    say("There are new results. Reload the page to see all of them.");
    showSummary().catch(complain);
  } else if (hasEnded) say("The work has ended. Run and Export say how it went.");
  if (hasEnded) return shown.replaceWith(fresh);
  shown.dataset.version = fresh.dataset.version;
  for (const part of ["p", "progress"]) {
    if (!one(part, shown).isEqualNode(one(part, fresh))) one(part, shown).replaceWith(one(part, fresh));
  }
  setTimeout(followWork, POLLING);
}
if (one("#work[data-running]")) setTimeout(followWork, POLLING);

one("#stop")?.addEventListener("click", event => {
  event.target.disabled = true;
  post("/api/work/stop").catch(complain);
});

// These do not wait in the outbox: nobody wants a run to start hours after they asked for it.
for (const form of all("form[data-start]")) {
  form.addEventListener("submit", event => {
    event.preventDefault();
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    if (question && !confirm(question)) return;
    work(() => post(form.dataset.start, Object.fromEntries(new FormData(form, event.submitter))));
  });
}
