// Completion, of tags or of what a field's `data-completes` names
async function completionsFor(field) {
  const by = field.dataset.completes, query = new URLSearchParams({ containing: field.value.trim(), ...(by && { by }) });
  const found = await (await ask(`/api/${by ? "albums" : "tags"}?${query}`)).json();
  if (!by) return found.map(tag => new Option("", tag));
  return found.map(album => new Option(`${album.n_images.toLocaleString("en")} photos`, album.search[field.name] ?? album.title));
}
addEventListener("input", async ({ target: field }) => {
  if (!field.list) return;
  const typed = field.value, options = await completionsFor(field).catch(() => []);
  if (typed === field.value) field.list.replaceChildren(...options);
});
// On a phone, the menu scrolls sideways, and unused filters would push the photos off the screen.
one("nav")?.scrollTo((one("nav [aria-current]")?.offsetLeft ?? 0) - innerWidth / 3, 0);
const isUsed = field => (field.type === "checkbox" ? field.checked : field.value);
if (one(".filters") && matchMedia("(max-width: 40rem)").matches) one(".filters").open = all(".filters input").some(isUsed);

for (const box of all("#untagged, #any")) box.addEventListener("change", () => box.form.requestSubmit());

for (const element of all("[data-loads-text]")) {
  element.addEventListener(element.matches("form") ? "submit" : "click", () => {
    if (element.elements?.text?.value !== "") say("Loading the model that reads text. This takes some seconds, once.");
  });
}

// After Back or a reload, the focus is where it was. A page from the browser's cache would show old decisions.
const focusKey = `focus ${location.href}`;
addEventListener("pageshow", event => event.persisted && location.reload());
addEventListener("pagehide", () => {
  const focused = document.activeElement, href = focused.getAttribute("href");
  const selector = focused.id ? `#${focused.id}` : href ? `a[href="${CSS.escape(href)}"]` : focused.closest("article") ? "#any-tag" : "";
  sessionStorage.setItem(focusKey, selector);
});
if (performance.getEntriesByType("navigation")[0]?.type !== "navigate" && sessionStorage.getItem(focusKey)) {
  one(sessionStorage.getItem(focusKey))?.focus({ preventScroll: Boolean(one("article")) });
}

// A picture that fails says why, once for the page.
let hasAskedWhy = false;
function askWhy(image) {
  if (hasAskedWhy || !image.src?.includes("/thumbnail")) return;
  hasAskedWhy = true;
  ask(image.src).catch(error => warn(`Some pictures cannot be shown. ${error.message}`));
}
addEventListener("error", event => askWhy(event.target), true);
all("img").filter(image => image.complete && !image.naturalWidth).forEach(askWhy);

// One press is one action, however often it is repeated while the server works.
let isWorking = false;
function work(action, then = () => location.reload()) {
  if (isWorking) return;
  isWorking = true;
  action().then(
    result => then(result),
    error => {
      isWorking = false;
      complain(error);
    });
}

// Renames, undos and attachments wait in the outbox too, so that one does not drop the next.
addEventListener("submit", event => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  const entry = { url: form.dataset.post, body: Object.fromEntries(new FormData(form)) };
  if (outbox.some(waiting => JSON.stringify(waiting) === JSON.stringify(entry))) return;
  saveAndReload(entry.url, entry.body);
});
const saveAndReload = (url, body) => save(url, body).then(() => onceSaved(() => location.reload()), complain);

addEventListener("keydown", event => {
  const relation = { n: "next", p: "prev" }[event.key], link = one(`a[rel=${relation}]`);
  if (link && !isTyping(event) && !hasModifier(event) && !one("dialog[open]")) link.click();
});

// Teaching and checks
one("#begin")?.addEventListener("submit", event => {
  const form = event.target, description = one("#description")?.value.trim();
  if (!description) return;
  event.preventDefault();
  work(() => post("/api/tags", { tag: form.tag.value, description }), () => form.submit());
});
one("#draw")?.addEventListener("click", event =>
  work(async () => {
    if (!(await post("/api/checks?count=" + event.target.dataset.count)).length) throw new Error("No proposal is left to check.");
  }));

one("#end-checks")?.addEventListener("click", () => saveAndReload("/api/checks/end", {}));

function startBulk(form) {
  const ticked = () => all(":checked", form), button = one("#accept-above");
  function showTotal() {
    const total = ticked().reduce((sum, box) => sum + Number(box.dataset.count), 0);
    button.textContent = `Accept the ${total.toLocaleString("en")} ticked`;
    button.disabled = !total;
  }
  form.addEventListener("change", showTotal);
  form.addEventListener("submit", event => {
    event.preventDefault();
    const body = { step: newId(), min_precision: Number(form.dataset.line), tags: ticked().map(box => box.value) };
    work(() => post("/api/checks/accept", body), () => location.assign("/checks"));
  });
  showTotal();
}
if (one("#bulk")) startBulk(one("#bulk"));
