for (const button of document.querySelectorAll("table.sortable th button")) {
  button.addEventListener("click", () => {
    const header = button.closest("th"), table = button.closest("table");
    const isText = header.classList.contains("text"), now = header.getAttribute("aria-sort");
    const sign = (now ? now === "descending" : isText) ? 1 : -1;
    const text = row => row.cells[header.cellIndex].textContent;
    const number = row => parseFloat(text(row).replaceAll(",", ""));
    const compare = isText
      ? (a, b) => sign * text(a).localeCompare(text(b))
      : (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b));
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  });
}
