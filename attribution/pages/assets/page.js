"use strict";

function wireTranscript(transcript) {
  const tokens = [...transcript.querySelectorAll(".token")];
  const readings = [...transcript.querySelectorAll(".reading")];
  const choose = (chosen) =>
    tokens.forEach((token, index) => {
      token.tabIndex = index === chosen ? 0 : -1;
      token.setAttribute("aria-pressed", index === chosen);
      readings[index].hidden = index !== chosen;
    });
  tokens.forEach((token, index) => {
    token.addEventListener("focus", () => choose(index));
    token.addEventListener("keydown", (event) => {
      const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: tokens.length - 1 }[event.key];
      if (tokens[next]) {
        event.preventDefault();
        tokens[next].focus();
      }
    });
  });
  // The token before the behaviour is where the model decided on it.
  choose(Math.max(0, tokens.findIndex((token) => token.dataset.first === "1") - 1));
}

function wireDocuments(table) {
  const rows = [...table.tBodies[0].rows];
  const texts = rows.map((row) => row.textContent.toLowerCase());
  const search = document.getElementById("search");
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    document.getElementById("count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  search.addEventListener("input", filter);
  filter();

  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) =>
    header.querySelector("button")?.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const compare = header.classList.contains("number") ? (a, b) => a - b : (a, b) => a.localeCompare(b);
      const cell = (row) => row.cells[column].textContent;
      table.tBodies[0].append(...[...rows].sort((a, b) => sign * compare(cell(a), cell(b))));
    }),
  );
}

document.querySelectorAll(".transcript").forEach(wireTranscript);
document.querySelectorAll("#documents").forEach(wireDocuments);
