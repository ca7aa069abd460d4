const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function noticeOf(text) {
  const notice = document.createElement("p"), close = document.createElement("button");
  close.textContent = "×";
  close.ariaLabel = "Close";
  close.addEventListener("click", () => notice.remove());
  notice.append(text, close);
  return notice;
}

// The next one replaces it.
const say = text => one("#notice").replaceChildren(...(text ? [noticeOf(text)] : []));

// It stays until it is closed, or until `warn` is given the same topic again.
function warn(text, topic = text) {
  all("#troubles p").find(notice => notice.dataset.topic === topic)?.remove();
  if (!text) return;
  one("#troubles").append(noticeOf(text));
  one("#troubles").lastChild.dataset.topic = topic;
}

function complain(error) {
  say("");
  warn(error.message);
}

addEventListener("keydown", event => event.key === "Escape" && all("#notices p").forEach(notice => notice.remove()));

// An open dialog hides all else, so the notices go with the topmost one.
function openDialog(dialog) {
  if (!dialog.open) dialog.showModal();
  dialog.append(one("#notices"));
}
for (const dialog of all("dialog")) {
  dialog.addEventListener("close", () => (all("dialog[open]").at(-1) ?? document.body).append(one("#notices")));
}

const isTyping = event => event.target.matches?.("input:not([type=checkbox]), textarea, select");
const hasModifier = event => event.ctrlKey || event.metaKey || event.altKey;
