// The cards of a review, of checks and of teaching, and their keys.
const MAX_PASSED = 600, THE_END = "This is the end of the page. N goes to the next.";

function startReview(grid) {
  const cards = all("figure", grid), undoable = [];
  const inState = (...states) => cards.filter(card => states.includes(card.dataset.state));
  const statesOf = chosen => new Map(chosen.map(card => [card, card.dataset.state]));
  // Only the page that follows a round of teaching can undo it.
  const isTeaching = "rejectsRest" in grid.dataset, lastRound = JSON.parse(sessionStorage.getItem("finished round"));
  sessionStorage.removeItem("finished round");
  let nAsked = 0, position = Math.max(0, cards.indexOf(document.activeElement.closest("figure"))), isLeaving = false;

  grid.addEventListener("statechange", () => {
    const waiting = one("#waiting");
    if (waiting) waiting.textContent = (waiting.dataset.total - inState("accept", "reject", "gone").length).toLocaleString("en");
    if (one("#answered")) one("#answered").value = one("#answered").max - waiting.dataset.total + inState("accept", "reject").length;
  });
  grid.addEventListener("viewing", event => (position = cards.indexOf(event.target.closest("figure"))));
  addEventListener("decided", ({ detail }) => {
    const own = detail.cards.filter(card => cards.includes(card));
    if (own.length) undoable.push({ step: detail.step, before: statesOf(own) });
  });

  // The checks' figures follow each answer.
  async function showFigures() {
    const number = ++nAsked, page = await pageAt(location.href);
    if (number === nAsked) one("#so-far").replaceWith(one("#so-far", page));
  }

  async function settle(states, saved, message) {
    if (!(await showUntilSaved(states, saved))) return;
    say(`${message} Undecided on this page: ${inState("clear").length}. ${position === cards.length ? THE_END : ""}`);
    if (one("#so-far")) showFigures().catch(complain);
  }

  function moveTo(index) {
    position = Math.max(0, Math.min(index, cards.length - 1));
    cards[position]?.focus();
  }

  function mark(wanted, action) {
    const chosen = wanted.filter(card => ![action, "gone"].includes(stateOf(card)));
    if (!chosen.length) return;
    const step = takeStep(chosen.map(card => choiceOn(card, action)));
    undoable.push({ step, before: statesOf(chosen) });
    settle(new Map(chosen.map(card => [card, action])), step.saved, "Saved.");
  }

  function isOnScreen(card) {
    const { top, bottom, height } = card.getBoundingClientRect();
    return bottom - height / 2 > 0 && top + height / 2 < innerHeight;
  }

  function markOne(action, isPointedAt) {
    const card = cards[position];
    if (!card) return say(THE_END);
    if (!isPointedAt && !viewer.open && !isOnScreen(card)) {
      card.focus();
      card.scrollIntoView({ block: "center" });
      return say("This is the image that the keys decide. Press again.");
    }
    if (action === "unsure" && card.dataset.state === "clear") undoable.push({ before: statesOf([card]) });
    mark([card], action === "unsure" ? "clear" : action);
    if (action === "unsure") show(card, action);
    if (viewer.open && position < cards.length - 1) return stepViewer(1);
    if (viewer.open) {
      viewer.addEventListener("close", passTheEnd, { once: true });
      return viewer.close();
    }
    if (isPointedAt) return;
    if (position < cards.length - 1) {
      moveTo(position + 1);
      return cards[position].scrollIntoView({ block: "nearest" });
    }
    passTheEnd();
  }

  // One key too many must not replace the last decision.
  function passTheEnd() {
    position = cards.length;
    document.activeElement.blur();
  }

  function undo() {
    if (!undoable.length && lastRound) return undoRound();
    if (!undoable.length) return say("There is nothing to undo on this page. Earlier steps are under Decisions.");
    const { step, before } = undoable.pop(), chosen = [...before.keys()];
    moveTo(cards.indexOf(chosen[0]));
    cards[position].scrollIntoView({ block: "nearest" });
    if (step) settle(before, step.undo(), "Undone.");
    else show(chosen[0], "clear");
  }

  function undoRound() {
    const { address, steps } = lastRound;
    isLeaving = true;
    for (const id of steps.reverse()) save(`/api/steps/${id}/undo`, {}).catch(complain);
    onceSaved(() => location.replace(address));
  }

  function nextPage() {
    isLeaving = true;
    if (isTeaching) mark(inState("clear"), "reject");
    onceSaved(() => {
      const steps = undoable.filter(({ step }) => step?.recorded).map(({ step }) => step.id);
      if (isTeaching) sessionStorage.setItem("finished round", JSON.stringify({ address: location.href, steps }));
      const address = new URL(location), digits = Number(grid.dataset.startDigits);
      const passed = inState("clear", "unsure").map(card => card.dataset.image.slice(0, digits)).join("");
      if (digits && passed) address.searchParams.set("passed", ((address.searchParams.get("passed") ?? "") + passed).slice(-MAX_PASSED * digits));
      history.scrollRestoration = "manual";
      scrollTo(0, 0);
      location.assign(address);
    });
  }

  const columns = () => cards.filter(card => card.offsetTop === cards[0].offsetTop).length;
  const keys = {
    a: isPointedAt => markOne("accept", isPointedAt),
    r: isPointedAt => markOne("reject", isPointedAt),
    s: isPointedAt => markOne("unsure", isPointedAt),
    toggle: () => markOne(cards[position].dataset.state === "accept" ? "clear" : "accept", true),
    A: () => mark(inState("clear"), "accept"),
    R: () => mark(inState("clear"), "reject"),
    u: undo,
    n: nextPage,
    ArrowLeft: () => moveTo(position - 1),
    ArrowRight: () => moveTo(position + 1),
    ArrowUp: () => moveTo(position - columns()),
    ArrowDown: () => moveTo(position + columns()),
  };

  addEventListener("keydown", event => {
    // Caps Lock must not turn one decision into a page of them.
    const isLetter = event.key.length === 1, letter = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
    const key = isLetter ? letter : event.key;
    if (!Object.hasOwn(keys, key) || hasModifier(event) || isTyping(event)) return;
    if (one("dialog[open]") && !(viewer.open && grid.contains(viewedLink) && "ars".includes(key))) return;
    if (isLetter && !one(`button[data-key="${key}"]`)) return;
    event.preventDefault();
    if (!isLeaving && !(event.repeat && isLetter)) keys[key](); // A held letter would decide images unseen.
  });
  grid.addEventListener("keydown", event => {
    if (event.key !== "Enter" || !event.target.matches("figure")) return;
    event.preventDefault();
    one("a[data-view]", event.target).click();
  });
  cards.forEach((card, index) => card.addEventListener("focusin", () => (position = index)));
  for (const button of all("button[data-key]")) {
    button.addEventListener("click", event => {
      if (isLeaving || event.detail > 1) return; // A double click is one click.
      if (button.closest("figure")) position = cards.indexOf(button.closest("figure"));
      keys[button.dataset.key](true);
    });
  }
  if (!grid.contains(document.activeElement)) cards[0]?.focus({ preventScroll: true });
}

if (one("#queue")) startReview(one("#queue"));
