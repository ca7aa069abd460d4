// One image, on its page or in the viewer. It is never reloaded for a decision, as that would cut off what is being typed or clicked.
function startImage(article, address, swiped) {
  const field = one("#any-tag"), drawnBox = startBoxes(article, () => field.focus());
  startZooming(one(".stage", article), swiped);
  let nSteps = 0;

  async function decide(choice) {
    const isAboutIt = card => imageOf(card) === choice.image && tagOf(card) === choice.tag;
    const number = ++nSteps, cards = all("[data-image] [data-state], [data-image][data-state]").filter(isAboutIt), step = takeStep([choice]);
    dispatchEvent(new CustomEvent("decided", { detail: { step, cards } }));
    const isSaved = await showUntilSaved(new Map(cards.map(card => [card, choice.action])), step.saved);
    if (outbox.length) return;
    if (isSaved) say("Saved.");
    const freshPage = await pageAt(address);
    if (number === nSteps && article.isConnected) update(freshPage);
  }

  // An element that has not changed stays, as it may be in the middle of a click.
  function updateChildren(parent, freshParent) {
    const hadFocus = parent.contains(document.activeElement), old = [...parent.children];
    const wanted = [...freshParent.children].map(fresh => old.find(child => child.isEqualNode(fresh)) ?? fresh);
    for (const child of old) if (!wanted.includes(child)) child.remove();
    wanted.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
    if (hadFocus && !parent.contains(document.activeElement)) (parent.querySelector("#done") ?? field).focus({ preventScroll: true });
  }

  // A proposal keeps its place once it is decided, so that the next click finds the button that it was meant for.
  function update(freshPage) {
    for (const id of ["own", "rejected", "status"]) updateChildren(one(`#${id}`), freshPage.getElementById(id));
    const states = new Map(all(".tag[data-state]", article).map(chip => [tagOf(chip), stateOf(chip)]));
    const proposals = all(".proposal", article), proposed = new Set(proposals.map(tagOf));
    for (const proposal of proposals) show(proposal, states.get(tagOf(proposal)) ?? "clear");
    const newIn = list => all(`${list} .proposal`, freshPage).filter(proposal => !proposed.has(tagOf(proposal)));
    const lessLikely = one(".less-likely", article), lastList = one(".less-likely .proposals", article);
    // A new proposal above an open list would move that list's buttons.
    (lessLikely.open ? lastList : one(".likely", article)).append(...newIn(".likely"));
    lastList.append(...newIn(".less-likely"));
    for (const part of [".when-done", ".until-done"]) one(part, article).hidden = freshPage.querySelector(part).hidden;
    if (one(".likely .proposal", article)) [one(".when-none", article).hidden, one(".unless-none", article).hidden] = [true, false];
    lessLikely.hidden = !one(".less-likely .proposal", article);
  }

  article.addEventListener("click", event => {
    const action = event.target.dataset.action, card = event.target.closest("[data-state]");
    if (!action || action === stateOf(card) || event.detail > 1) return; // A double click is one click.
    decide(choiceOn(card, action)).catch(complain);
  });
  one("#add").addEventListener("submit", event => {
    if (event.submitter?.id === "why") return;
    event.preventDefault();
    const tag = field.value.trim();
    field.value = "";
    field.focus();
    if (!tag) return;
    if (!all("#own [data-tag]").some(chip => tagOf(chip) === tag)) {
      const chip = Object.assign(document.createElement("span"), { className: "tag own", textContent: tag });
      Object.assign(chip.dataset, { tag, state: "clear" });
      one("#own").append(chip);
    }
    decide({ image: imageOf(article), tag, action: "accept", box: drawnBox() }).catch(complain);
  });
}
