// Searching a scan's transcripts.

const transcripts = [...document.querySelectorAll("#transcripts > li")].map((item) => ({
  item,
  text: spoken([...item.querySelectorAll(".document, .said")].map((part) => part.textContent).join("\n")),
  names: [...item.querySelectorAll("b bdi, code")].map((label) => label.textContent.toLowerCase()),
}));

function searchTranscripts() {
  const [words, view] = [searchWords(), byId("view").value];
  for (const { item, text, names } of transcripts) {
    const isMatch = words.every((word) => text.includes(word) || names.includes(word));
    item.hidden = !isMatch || !(view === "all" || view === item.dataset.view);
  }
  byId("count").value = `${transcripts.filter(({ item }) => !item.hidden).length} of ${transcripts.length}`;
}

for (const id of ["search", "view"]) byId(id).addEventListener("input", searchTranscripts);
searchTranscripts();
