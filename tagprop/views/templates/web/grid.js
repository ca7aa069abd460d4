// The photos of a search, in rows that keep their shapes. The page has a place for each chunk of them, and holds
// only the chunks that are near the screen, so that any number scrolls smoothly.
const MAX_CHUNKS = 4000, USUAL_RATIO = 1.5, WIDEST = 3, SETTLING = 80;

function startGrid(grid) {
  const limit = Number(grid.dataset.limit), first = grid.firstElementChild, wanted = new Set();
  const setRatio = (figure, ratio) => figure.style.setProperty("--ratio", Math.min(Math.max(ratio, 1 / WIDEST), WIDEST));

  function prepare(chunk) {
    for (const figure of all("figure", chunk)) {
      setRatio(figure, Number(figure.dataset.ratio) || USUAL_RATIO);
      all("img", figure).filter(image => image.naturalWidth).forEach(correctRatio);
      one("a", figure).tabIndex = -1;
    }
    if (!one('a[tabindex="0"]', grid)) one("a", chunk)?.setAttribute("tabindex", 0);
    grid.dispatchEvent(new Event("filled"));
  }

  // Some files' headers do not give the shape, or do not give the turn.
  function correctRatio(image) {
    const figure = image.closest("figure"), ratio = image.naturalWidth / image.naturalHeight;
    if (!(Math.abs(ratio / figure.dataset.ratio - 1) < 0.02)) setRatio(figure, ratio);
  }
  grid.addEventListener("load", event => correctRatio(event.target), true);

  function pageFrom(offset) {
    const address = new URL(location);
    address.searchParams.set("offset", Math.max(offset, 0));
    return pageAt(address);
  }

  async function load(chunk, isRefresh) {
    let page = await pageFrom(chunk.dataset.offset);
    // Photos that were tagged on the way here may have left the search. The next ones must not be skipped for that.
    const total = one("#results", page)?.dataset.total ?? grid.dataset.total;
    if (isRefresh) grid.dataset.total = total;
    else if (grid.dataset.total - total > 0) page = await pageFrom(chunk.dataset.offset - (grid.dataset.total - total));
    const focused = chunk.contains(document.activeElement) && imageOf(document.activeElement);
    if (!wanted.has(chunk)) return;
    // A card that has not changed stays, with its picture.
    const shown = new Map(all("figure", chunk).map(figure => [figure.dataset.image, figure]));
    chunk.replaceChildren(...all(".chunk figure", page).map(fresh => {
      const figure = shown.get(fresh.dataset.image);
      figure?.lastElementChild.replaceWith(fresh.lastElementChild);
      return figure ?? fresh;
    }));
    chunk.style.height = "";
    if (one("#count", page)) one("#count").replaceWith(one("#count", page));
    prepare(chunk);
    if (focused) one(`[data-image="${focused}"] a`, chunk)?.focus({ preventScroll: true });
  }

  const observer = new IntersectionObserver(entries => {
    for (const { target: chunk, isIntersecting, boundingClientRect } of entries) {
      if (isIntersecting) {
        wanted.add(chunk);
        // A dragged scroll bar passes over many chunks that nobody will see.
        if (!chunk.firstElementChild) setTimeout(() => wanted.has(chunk) && load(chunk).catch(complain), SETTLING);
      } else if (!chunk.contains(viewer.open ? openedFrom : document.activeElement) && wanted.delete(chunk)) {
        chunk.style.height = `${boundingClientRect.height}px`;
        chunk.replaceChildren();
      }
    }
  }, { rootMargin: "100% 0px" });

  prepare(first);
  const height = first.offsetHeight, rest = Number(grid.dataset.total) - Number(first.dataset.offset);
  for (let number = 1; number < Math.min(rest / limit, MAX_CHUNKS); number++) {
    const chunk = Object.assign(document.createElement("div"), { className: "chunk" });
    chunk.dataset.offset = Number(first.dataset.offset) + number * limit;
    chunk.style.height = `${height * Math.min(rest / limit - number, 1)}px`;
    grid.append(chunk);
  }
  if (rest > MAX_CHUNKS * limit) grid.after(Object.assign(document.createElement("p"), { textContent: "There are more. Narrow the search, as by a date." }));
  wanted.add(first);
  for (const chunk of grid.children) observer.observe(chunk);

  // The grid is one stop for the Tab key, and arrows move within it.
  grid.addEventListener("focusin", ({ target }) => {
    one('a[tabindex="0"]', grid)?.setAttribute("tabindex", -1);
    one("a", target.closest("figure")).tabIndex = 0;
  });
  grid.addEventListener("keydown", event => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step || hasModifier(event)) return;
    event.preventDefault();
    const figures = all("figure", grid), from = event.target.closest("figure"), here = from.getBoundingClientRect();
    const onwards = step > 0 ? figures.slice(figures.indexOf(from) + 1) : figures.slice(0, figures.indexOf(from)).reverse();
    const centre = here.left + here.width / 2;
    const isInLine = ({ top, left, right }) => Math.abs(top - here.top) > 1 && (step > 0 ? right >= centre : left <= centre);
    const next = /Up|Down/.test(event.key) ? onwards.find(figure => isInLine(figure.getBoundingClientRect())) : onwards[0];
    if (next) one("a", next).focus();
  });

  return () => Promise.all([...wanted].map(chunk => load(chunk, true))).catch(complain);
}

const refreshGrid = one("#results") && startGrid(one("#results"));
let hasDecidedInViewer = false;
addEventListener("decided", () => (hasDecidedInViewer = true));
viewer.addEventListener("close", () => {
  if (hasDecidedInViewer && refreshGrid) sending.then(refreshGrid);
  hasDecidedInViewer = false;
});
