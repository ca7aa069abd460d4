// New images. Their results open above the page, and nothing of them is stored.
const MAX_DROPPED = 20;
let latestDrop = null;

async function resultOf(file, signal) {
  const most = one("#upload").dataset.most;
  if (file.size > most) throw new Error(`${file.name} is past the limit of ${most / 1e6} MB.`);
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(`${file.name} is a folder, or cannot be read. Drop the images themselves.`);
  });
  return (await ask("/new?" + new URLSearchParams({ name: file.name }), { method: "POST", body: file, signal })).text();
}

async function tagNewImages(files, folders = []) {
  latestDrop?.abort();
  const { signal } = (latestDrop = new AbortController()), results = [];
  const faults = folders.map(name => `${name} is a folder. Drop the images in it, or add it to your collection.`);
  if (files.length > MAX_DROPPED) faults.push(`Only the first ${MAX_DROPPED} files were tagged.`);
  for (const [position, file] of files.slice(0, MAX_DROPPED).entries()) {
    say(`Tagging ${position + 1} of ${Math.min(files.length, MAX_DROPPED)}…`);
    await resultOf(file, signal).then(result => results.push(result), error => faults.push(error.message));
    if (signal.aborted) return;
  }
  say("");
  faults.forEach(fault => warn(fault));
  if (!results.length) return;
  viewer.close();
  one("#dropped > div").innerHTML = results.join(""); // The server's template has escaped every name.
  openDialog(one("#dropped"));
  one("#dropped").scrollTop = 0;
}

one("#upload")?.addEventListener("change", event => {
  if (event.target.files.length) tagNewImages([...event.target.files]).catch(complain);
  event.target.value = "";
});
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  const items = [...event.dataTransfer.items].filter(item => item.kind === "file");
  if (!items.length || !one("#upload")) return;
  event.preventDefault();
  const isFolder = item => item.webkitGetAsEntry()?.isDirectory;
  const folders = items.filter(isFolder).map(item => item.webkitGetAsEntry().name);
  tagNewImages(items.filter(item => !isFolder(item)).map(item => item.getAsFile()), folders).catch(complain);
});
