// A card is an element with a `data-state`, which shows where one tag stands on one image. A decision changes
// the card at once, however slow the server is. Once all is saved, each card shows what the server has.
const imageOf = card => card.closest("[data-image]").dataset.image, tagOf = card => card.closest("[data-tag]")?.dataset.tag;
const stateOf = card => (card.dataset.state === "unsure" ? "clear" : card.dataset.state);
const choiceOn = (card, action) => ({ image: imageOf(card), tag: tagOf(card), action, shown: stateOf(card) });
const stateOnServer = new Map(); // Of each card that is not saved yet.

function show(card, state) {
  card.dataset.state = state;
  card.dispatchEvent(new Event("statechange", { bubbles: true }));
}

// `states` maps the cards of one step, which are all about one tag, to their new states.
// The result tells whether the server took the step, and nothing more waits to be saved.
async function showUntilSaved(states, saved) {
  for (const [card, state] of states) {
    if (!stateOnServer.has(card)) stateOnServer.set(card, stateOf(card));
    card.dataset.unsaved = "";
    show(card, state);
  }
  say("");
  const outcome = await saved.catch(complain);
  for (const card of states.keys()) {
    const answer = outcome?.states.find(({ image }) => card.isConnected && image === imageOf(card));
    if (answer) stateOnServer.set(card, answer.state);
  }
  if (outbox.length) return false;
  for (const [card, state] of stateOnServer) {
    delete card.dataset.unsaved;
    if (stateOf(card) !== state) show(card, state);
  }
  stateOnServer.clear();
  return Boolean(outcome);
}
