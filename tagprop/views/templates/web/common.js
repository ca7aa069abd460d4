const one = selector => document.querySelector(selector);

function say(text, failed = false) {
  one("#notice").textContent = text;
  one("#notice").className = failed ? "failed" : "";
}

const complain = error => say(error.message, true);

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer, so nothing was saved.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(detail, { cause: response.status });
}

const decide = choices =>
  ask("/api/decisions", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(choices) });

// Completion
for (const field of document.querySelectorAll("input[list=completions]")) {
  field.addEventListener("input", async () => {
    const containing = field.value;
    const tags = await ask("/api/tags?" + new URLSearchParams({ containing })).then(response => response.json(), () => []);
    if (containing === field.value) one("#completions").replaceChildren(...tags.map(tag => new Option("", tag)));
  });
}
one("input[name=untagged]")?.addEventListener("change", event => event.target.form.submit());

// An image's page
function decideAndReload(action, tag) {
  decide([{ image: one("article").dataset.image, action, tag }]).then(() => location.reload(), complain);
}

for (const button of document.querySelectorAll("button[data-action]")) {
  button.addEventListener("click", () => decideAndReload(button.dataset.action, button.closest("[data-tag]")?.dataset.tag));
}
one("#add")?.addEventListener("submit", event => {
  event.preventDefault();
  decideAndReload("accept", event.target.tag.value);
});

// A new image
async function tagNewImage(file) {
  const most = one("#upload").dataset.most;
  if (file.size > most) throw new Error(`${file.name} is past the limit of ${most / 1e6} MB.`);
  say("Tagging…");
  const response = await ask("/new?" + new URLSearchParams({ name: file.name }), { method: "POST", body: file });
  one("main").innerHTML = await response.text(); // The server's template has escaped every name.
  one("#preview").src = URL.createObjectURL(file);
  scrollTo(0, 0);
  say("");
}

one("#upload").addEventListener("change", event => {
  if (event.target.files.length) tagNewImage(event.target.files[0]).catch(complain);
  event.target.value = "";
});
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  tagNewImage(event.dataTransfer.files[0]).catch(complain);
});
