// Searching a scan's flagged transcripts.

const flagged = [...document.querySelectorAll("#flagged > li")].map((item) => [item, item.textContent.toLowerCase()]);

function searchFlagged() {
  const words = searchWords();
  for (const [item, text] of flagged) item.hidden = !words.every((word) => text.includes(word));
  byId("count").value = `${flagged.filter(([item]) => !item.hidden).length} of ${flagged.length}`;
}

byId("search").addEventListener("input", searchFlagged);
searchFlagged();
