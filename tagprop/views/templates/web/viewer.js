// Any picture opens in a dialog above its page, which therefore keeps its answers, its selection and its place.
const viewer = one("#viewer");
let viewedLink = null, openedFrom = null;

const linksBeside = link => all("a[data-view]", link.closest("#results, #steps, .grid, .strip"));
const neighbourOf = (link, step) => link.isConnected && linksBeside(link)[linksBeside(link).indexOf(link) + step];
const smallPictureOf = link => one("img", link.closest("figure") ?? link);

async function view(link, address = link.href) {
  if (!viewer.open) history.pushState({ isViewing: true }, "");
  if (!viewer.contains(link)) {
    openedFrom = link;
    link.dispatchEvent(new Event("viewing", { bubbles: true }));
    link.scrollIntoView({ block: "nearest" });
  }
  viewedLink = link;
  for (const button of all("[data-step]", viewer)) button.ariaDisabled = !neighbourOf(link, Number(button.dataset.step)) || viewer.contains(link);

  // The small picture is there at once, and stays until the large one has come.
  const meanwhile = Object.assign(document.createElement("div"), { className: "photo", innerHTML: '<div class="stage"></div>' });
  meanwhile.firstChild.append(Object.assign(smallPictureOf(link).cloneNode(), { className: "meanwhile" }));
  one("#viewed").replaceChildren(meanwhile);
  openDialog(viewer);
  if (!viewer.contains(document.activeElement)) one("#close-viewer").focus();

  const response = await fetch(address, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html"), article = one("article", page);
  if (!article) throw new Error(one("main [role=alert]", page)?.textContent ?? "This photo cannot be shown.");
  await Object.assign(new Image(), { src: one("img.large", article).getAttribute("src") }).decode().catch(() => {});
  if (!meanwhile.isConnected) return;
  meanwhile.replaceWith(article);
  startImage(article, address, stepViewer);
  const next = neighbourOf(link, 1);
  if (next) new Image().src = smallPictureOf(next).src.replace(/side=\d+/, "side=1600");
}

function stepViewer(step) {
  const link = neighbourOf(viewedLink, step);
  if (link) view(link).catch(complain);
}

const toggleFullScreen = () => (document.fullscreenElement ? document.exitFullscreen() : one("#viewed").requestFullscreen());

addEventListener("click", event => {
  const link = event.target.closest?.("a[data-view]");
  if (!link || hasModifier(event) || event.shiftKey || one("main > article")) return;
  event.preventDefault();
  view(link).catch(complain);
});
viewer.addEventListener("click", ({ target }) => {
  if (target.dataset.step) stepViewer(Number(target.dataset.step));
  if (target.closest("#close-viewer")) viewer.close();
  if (target.closest("#full-screen")) toggleFullScreen();
});
viewer.addEventListener("submit", event => {
  if (event.submitter?.id !== "why") return;
  event.preventDefault();
  view(viewedLink, `${event.target.action}?${new URLSearchParams(new FormData(event.target))}`).catch(complain);
});
addEventListener("keydown", event => {
  const zoom = factor => () => one(`#viewer [data-zoom="${factor}"]`)?.click();
  const keys = { ArrowLeft: () => stepViewer(-1), ArrowRight: () => stepViewer(1), f: toggleFullScreen, "+": zoom(2), "=": zoom(2), "-": zoom(0.5) };
  if (!viewer.open || !Object.hasOwn(keys, event.key) || isTyping(event) || hasModifier(event) || event.target.matches("video")) return;
  event.preventDefault();
  keys[event.key]();
});

// Back closes the viewer, and closing it takes its entry out of the history again.
if (history.state?.isViewing) history.back();
addEventListener("popstate", () => viewer.close());
viewer.addEventListener("close", () => {
  one("#viewed").replaceChildren();
  if (history.state?.isViewing) history.back();
  (openedFrom.closest("figure[tabindex]") ?? openedFrom).focus();
});

if (one("main > article")) startImage(one("main > article"), location.href, () => {});
