// Changing the tags themselves: one at a time, or all the words as a list.
const sameTag = (first, second) => first.localeCompare(second, undefined, { sensitivity: "accent" }) === 0;

async function knownTag(name) {
  const found = await (await ask("/api/tags?" + new URLSearchParams({ containing: name, limit: 200 }))).json();
  return found.find(tag => sameTag(tag, name));
}

for (const form of all("form.rename")) {
  const tag = form.closest("[data-tag]").dataset.tag;
  async function mergesInto() {
    const other = await knownTag(form.to.value.trim());
    return other !== tag && other;
  }
  form.to.addEventListener("input", async () => {
    one("button", form).textContent = (await mergesInto().catch(() => false)) ? "Merge" : "Rename";
  });
  form.addEventListener("submit", async event => {
    event.preventDefault();
    let other;
    try {
      other = await mergesInto();
    } catch (error) {
      return complain(error);
    }
    if (other && !confirm(`Merge ${tag} into ${other}? All photos of ${tag} then count as ${other}. You can undo this under Decisions.`)) return;
    saveAndReload("/api/tags/rename", { tag, to: form.to.value });
  });
  one(".delete", form).addEventListener("click", () => {
    if (confirm(`Delete the tag ${tag}? Your own files are not changed, and you can bring it back.`)) saveAndReload("/api/words", { delete: [tag] });
  });
}

function wordsIn(text) {
  const lines = text.split("\n").map(line => line.trim().split(/\s+=(?:\s+|$)/)).filter(([word]) => word);
  return new Map(lines.map(([word, ...description]) => [word, description.join(" = ")]));
}

one("#words")?.addEventListener("submit", event => {
  event.preventDefault();
  const field = event.target.words, before = wordsIn(field.defaultValue), after = wordsIn(field.value);
  const defined = [...after].filter(([word, description]) => before.get(word) !== description);
  const deleted = [...before.keys()].filter(word => !after.has(word));
  const list = defined.find(([word]) => !before.has(word) && word.split(/[,;]/).length > 2);
  if (list) return warn(`Put each word on a line of its own: ${list[0]}`);
  if (!defined.length && !deleted.length) return say("Nothing has changed.");
  if (deleted.length && !confirm(`Words that you have taken out: ${deleted.length}, such as ${deleted[0]}. Delete them?`)) return;
  work(
    async () => {
      await post("/api/words", { define: Object.fromEntries(defined), delete: deleted });
      await post("/api/work/run", {}).catch(() => {}); // If other work goes on, the home page asks for the run later.
    },
    () => location.assign("/"));
});
