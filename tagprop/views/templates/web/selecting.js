// Tagging a selection of a search's results.
function startSelecting(form) {
  const boxes = all("#results input[type=checkbox]"), steps = [];
  const selected = () => boxes.filter(box => box.checked);
  let anchor = null;

  function count() {
    one("#selected").textContent = selected().length;
    one("#select-all").textContent = selected().length ? "Select none" : "Select all";
    one("#undo-selection").hidden = !steps.length;
  }

  boxes.forEach((box, index) => {
    function extend(event) {
      if (event.shiftKey && anchor !== null) {
        for (const other of boxes.slice(Math.min(anchor, index), Math.max(anchor, index) + 1)) other.checked = box.checked;
      }
      anchor = index;
      count();
    }
    box.addEventListener("click", extend);
    // Not every browser tells a click that comes from the keyboard of the Shift key.
    box.addEventListener("keydown", event => {
      if (event.key !== " " || !event.shiftKey) return;
      event.preventDefault();
      box.checked = !box.checked;
      extend(event);
    });
    box.addEventListener("keyup", event => event.key === " " && event.shiftKey && event.preventDefault());
  });
  one("#select-all").addEventListener("click", () => {
    const checked = !selected().length;
    for (const box of boxes) box.checked = checked;
    count();
  });

  form.addEventListener("submit", event => {
    event.preventDefault();
    const tag = form.tag.value.trim(), cards = selected().map(box => box.closest("figure"));
    if (!cards.length) return say("First select some images.");
    const step = takeStep(cards.map(card => ({ image: card.dataset.image, tag, action: "accept" })));
    step.chips = cards.filter(card => !all(".own", card).some(chip => chip.textContent === tag)).map(card => {
      const chip = Object.assign(document.createElement("span"), { className: "tag own", textContent: tag });
      card.querySelector("figcaption").append(" ", chip);
      return chip;
    });
    steps.push(step);
    for (const box of boxes) box.checked = false;
    count();
    step.saved.then(
      ({ recorded }) => {
        say(`Saved. Images that got the tag ${tag}: ${recorded}.`);
        Object.assign(one("#teach-selection"), { hidden: false, href: "/teach?" + new URLSearchParams({ tag }) });
      },
      error => {
        step.chips.forEach(chip => chip.remove());
        complain(error);
      });
  });
  one("#undo-selection").addEventListener("click", event => {
    if (event.detail > 1) return;
    const step = steps.pop();
    step.chips.forEach(chip => chip.remove());
    step.undo().then(() => say("Undone."), complain);
    count();
    if (!steps.length) form.tag.focus();
  });
}

if (one("#selection")) startSelecting(one("#selection"));
