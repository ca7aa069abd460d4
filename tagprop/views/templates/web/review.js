// Review. Steps run one after another, so that quick keys are saved in order. A card changes once it is saved.
function startReview(grid) {
  const cards = [...grid.querySelectorAll("figure")], tagOf = card => card.closest("[data-tag]").dataset.tag;
  const undecided = () => cards.filter(card => card.dataset.state === "clear");
  const storageKey = `undo ${grid.dataset.queue} ${grid.dataset.tag}`, undoable = JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");
  const keepUndoable = () => sessionStorage.setItem(storageKey, JSON.stringify(undoable.slice(-200)));
  let position = 0, pending = Promise.resolve();
  const inTurn = step => (pending = pending.then(step).catch(complain));

  function moveTo(index) {
    position = Math.max(0, Math.min(index, cards.length - 1));
    cards[position]?.focus();
  }

  async function mark(chosen, action) {
    if (!chosen.length) return;
    await decide(chosen.map(card => ({ image: card.dataset.image, tag: tagOf(card), action })));
    undoable.push(chosen.map(card => ({ image: card.dataset.image, tag: tagOf(card), action: card.dataset.state })));
    keepUndoable();
    for (const card of chosen) card.dataset.state = action;
    say(`Saved. Undecided on this page: ${undecided().length}.`);
  }

  function markOne(action) {
    const chosen = cards.slice(position, position + 1);
    if (!chosen.length) return inTurn(() => say("This is the end of the page. N goes to the next."));
    inTurn(() => mark(chosen, action));
    if (position < cards.length - 1) return moveTo(position + 1);
    position = cards.length; // One key too many must not replace the last decision.
    document.activeElement.blur();
  }

  async function undo() {
    if (!undoable.length) return say("There is nothing to undo.");
    await decide(undoable.at(-1)).catch(error => {
      if (error.cause === 404) undoable.pop(); // Its image has gone, and it would block all before it.
      keepUndoable();
      throw error;
    });
    const choices = undoable.pop();
    keepUndoable();
    for (const { image, tag, action } of choices.reverse()) {
      const index = cards.findIndex(card => card.dataset.image === image && tagOf(card) === tag);
      if (index < 0) return goTo(0); // It was decided on an earlier page.
      cards[index].dataset.state = action;
      moveTo(index);
    }
    say("Undone.");
  }

  const address = new URL(location);
  function goTo(offset) {
    address.searchParams.set("offset", offset);
    location.assign(address);
  }

  const columns = () => cards.filter(card => card.offsetTop === cards[0].offsetTop).length;
  const keys = {
    a: () => markOne("accept"),
    r: () => markOne("reject"),
    A: () => inTurn(() => mark(undecided(), "accept")),
    R: () => inTurn(() => mark(undecided(), "reject")),
    u: () => inTurn(undo),
    // Decided images leave the queue, so only those that were passed over move the start.
    n: () => inTurn(() => goTo(Number(address.searchParams.get("offset")) + undecided().length)),
    ArrowLeft: () => moveTo(position - 1),
    ArrowRight: () => moveTo(position + 1),
    ArrowUp: () => moveTo(position - columns()),
    ArrowDown: () => moveTo(position + columns()),
  };

  addEventListener("keydown", event => {
    // Caps Lock must not turn one decision into a page of them.
    const letter = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
    const step = keys[event.key.length === 1 ? letter : event.key];
    if (!step || !grid.isConnected || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!event.repeat || event.key.length > 1) step(); // A held letter would decide images unseen.
  });
  cards.forEach((card, index) => card.addEventListener("focusin", () => (position = index)));
  for (const button of document.querySelectorAll("button[data-key]")) {
    button.addEventListener("click", () => {
      if (button.closest("figure")) position = cards.indexOf(button.closest("figure"));
      keys[button.dataset.key]();
    });
  }
  cards[0]?.focus({ preventScroll: true });
}

if (one("#queue")) startReview(one("#queue"));
one("#draw")?.addEventListener("click", event =>
  ask("/api/checks?count=" + event.target.dataset.count, { method: "POST" })
    .then(response => response.json())
    .then(drawn => (drawn.length ? location.assign("/checks") : say("No proposal is left to check.")), complain));
