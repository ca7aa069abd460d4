// Giving a tag to a selection of a search's photos, or taking it off. The tab keeps the selection of each search.
const MAX_SELECTED = 1000;

function startSelecting(form, grid) {
  const key = `selection ${location.search}`, selected = new Set(JSON.parse(sessionStorage.getItem(key))), steps = [];
  let anchor = null;

  function showSelection() {
    for (const figure of all("figure", grid)) one("input", figure).checked = selected.has(imageOf(figure));
    one("#selected").textContent = selected.size;
    one("#select-all").textContent = selected.size ? "Select none" : "Select all";
    [one("#selection-tools").hidden, one("#undo-selection").hidden] = [!selected.size, !steps.length];
    if (selected.size) sessionStorage.setItem(key, JSON.stringify([...selected]));
    else sessionStorage.removeItem(key);
  }

  function select(images, isOn) {
    for (const image of images) isOn ? selected.size < MAX_SELECTED && selected.add(image) : selected.delete(image);
    if (selected.size === MAX_SELECTED) say(`A selection holds at most ${MAX_SELECTED.toLocaleString("en")} photos.`);
    showSelection();
  }

  function toggle(figure, isRange) {
    const images = all("figure", grid).map(imageOf), image = imageOf(figure);
    const ends = [isRange && images.includes(anchor) ? anchor : image, image].map(end => images.indexOf(end));
    select(images.slice(Math.min(...ends), Math.max(...ends) + 1), !selected.has(image));
    anchor = image;
  }

  async function selectAll() {
    const address = new URL(location), images = [];
    address.searchParams.set("limit", 200);
    for (let offset = 0; offset < Math.min(grid.dataset.total, MAX_SELECTED); offset += 200) {
      address.searchParams.set("offset", offset);
      images.push(...all(".chunk figure", await pageAt(address)).map(imageOf));
    }
    select(images, true);
  }

  // "cat, garden" is two tags, unless a tag has that very name.
  async function tagsIn(text) {
    const isOne = !/[,;]/.test(text) || (await knownTag(text));
    return (isOne ? [text] : text.split(/[,;]/)).map(tag => tag.trim()).filter(Boolean);
  }

  async function decide(action) {
    const tags = await tagsIn(form.tag.value.trim()), images = [...selected];
    if (!tags.length) return say("First type a tag.");
    const taken = tags.map(tag => takeStep(images.map(image => ({ image, tag, action }))));
    steps.push(taken);
    select(images, false);
    one("#undo-selection").focus();
    await Promise.all(taken.map(step => step.saved)).catch(error => {
      select(images, true);
      throw error;
    });
    await refreshGrid();
    say(`Saved. Photos that ${action === "accept" ? "got" : "lost"} ${tags.join(" and ")}: ${images.length}.`);
    Object.assign(one("#teach-selection"), { hidden: false, href: "/teach?" + new URLSearchParams({ tag: tags[0] }) });
  }

  grid.addEventListener("filled", showSelection);
  grid.addEventListener("click", event => event.target.matches("input") && toggle(event.target.closest("figure"), event.shiftKey));
  grid.addEventListener("keydown", event => {
    if (event.key !== " " || !event.target.matches("a")) return;
    event.preventDefault();
    toggle(event.target.closest("figure"), event.shiftKey);
  });
  one("#select-all").addEventListener("click", () => (selected.size ? select([...selected], false) : selectAll().catch(complain)));
  form.addEventListener("submit", event => {
    event.preventDefault();
    decide(event.submitter?.value ?? "accept").catch(complain);
  });
  one("#undo-selection").addEventListener("click", event => {
    if (event.detail > 1) return;
    Promise.all(steps.pop().map(step => step.undo())).then(refreshGrid).then(() => say("Undone."), complain);
    showSelection();
    if (!steps.length) one("#select-all").focus();
  });
  showSelection();
}

if (one("#selection")) startSelecting(one("#selection"), one("#results"));
