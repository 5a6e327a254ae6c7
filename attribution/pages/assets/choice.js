// The reader's choice of what to remove: a cut-off on the ranking, and single documents ticked or unticked.
// It goes by content, as `clean` does, so that copies stay or go together.

const PAGE_SIZE = 25;
const keyOf = (row) => row.entry.content_hash;
const isRejected = (row) => row.review?.verdict === "reject";
const isProposed = (row) => Boolean(row.cause) || row.stance === "upcoming";
const isConfirmed = (row) => row.review?.verdict === "confirm";
const count = (number) => number.toLocaleString("en");

const proposedCut = rows.findLast(isProposed)?.rank ?? 0;
const byDefault = new Set(rows.filter((row) => !isRejected(row) && (isProposed(row) || isConfirmed(row))).map(keyOf));
const choice = { cut: proposedCut, isMoved: false, ticks: {} };
let removed = new Set(byDefault);
let listed = [];
let plotted = 0;

const isRemoved = (row) => removed.has(keyOf(row));
const removedRows = () => rows.filter(isRemoved);

// The trace's own choice can skip rows. A cut-off that the reader has placed takes every row above it.
function decide(row) {
  const isInside = row.rank <= choice.cut && (choice.isMoved || isProposed(row));
  return !isRejected(row) && (choice.ticks[keyOf(row)] ?? (isInside || isConfirmed(row)));
}

// Named for its content, so that a command can never pick up an earlier download.
function downloadName() {
  const hash = [...removed].reduce((sum, key) => (sum ^ parseInt(key.slice(0, 8), 16)) >>> 0, 0);
  return `remove-${runId}-${hash.toString(16)}.jsonl`;
}

function download() {
  const lines = removedRows().map((row) => `${JSON.stringify(row.entry)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href, download: downloadName() }).click();
  byId("finish").scrollIntoView({ block: "nearest" });
}

function drawPlot() {
  const shown = rows.slice(0, plotted);
  const [high, low] = [shown[0].score, shown.at(-1).score];
  const point = (row) => `M${(1000 * (row.rank - 0.5)) / plotted} ${6 + (88 * (high - row.score)) / (high - low || 1)}h0`;
  byId("dots-removed").setAttribute("d", shown.filter(isRemoved).map(point).join(""));
  byId("dots-kept").setAttribute("d", shown.filter((row) => !isRemoved(row)).map(point).join(""));
  byId("plot").style.setProperty("--cut", `${(100 * choice.cut) / plotted}%`);
  byId("plot").style.setProperty("--dot", plotted > 150 ? 4 : 7);
  byId("score-high").textContent = high.toFixed(1);
  byId("score-low").textContent = low.toFixed(1);
  byId("rank-last").textContent = `${count(plotted)} of ${count(rows.length)}`;
}

function showCutOff() {
  if (choice.cut > plotted || !plotted) plotted = Math.min(rows.length, Math.max(50, 3 * choice.cut));
  Object.assign(byId("cut-slider"), { max: plotted, value: choice.cut });
  if (document.activeElement !== byId("cut")) byId("cut").value = choice.cut;
  for (const [id, row] of [["last-inside", rows[choice.cut - 1]], ["first-outside", rows[choice.cut]]]) {
    byId(id).replaceChildren(row ? candidateView(row) : element("p", { className: "quiet" }, "None."));
  }
}

function showResult() {
  const isChanged = removed.size !== byDefault.size || [...removed].some((key) => !byDefault.has(key));
  byId("tally").value = `${count(removedRows().length)} to remove`;
  byId("reset").hidden = !isChanged && !choice.isMoved;
  byId("copy-ids").disabled = byId("download").disabled = !removed.size;
  byId("finish").hidden = !removed.size;
  for (const note of document.querySelectorAll(".if-changed")) note.hidden = !isChanged;
  for (const code of document.querySelectorAll("code[data-takes-ids]")) {
    code.dataset.plain ??= code.textContent;
    code.textContent = code.dataset.plain + (isChanged ? ` --ids ~/Downloads/${downloadName()}` : "");
  }
  byId("rows").querySelectorAll("input").forEach((box, n) => (box.checked = isRemoved(listed[n])));
}

function update() {
  removed = new Set(rows.filter(decide).map(keyOf));
  showCutOff();
  drawPlot();
  showResult();
  remember((storage) => storage.setItem(runId, JSON.stringify(choice)));
}

// A reload keeps the choice, where the browser lets a local file store anything.
function remember(use) {
  try {
    use(localStorage);
  } catch {}
}

// The rows that it passes over follow it, whatever was ticked there.
function moveCut(rank) {
  const cut = Math.max(0, Math.min(rows.length, Math.round(rank)));
  for (const row of rows.slice(Math.min(cut, choice.cut), Math.max(cut, choice.cut))) delete choice.ticks[keyOf(row)];
  Object.assign(choice, { cut, isMoved: true });
  update();
}

function tick(chosen, isTicked) {
  for (const row of chosen) choice.ticks[keyOf(row)] = isTicked;
  if (!rows.some(decide)) choice.cut = 0; // With nothing left to remove, a new cut-off starts from the top.
  update();
}

function listItem(row) {
  const box = element("input", { type: "checkbox", checked: isRemoved(row), disabled: isRejected(row) });
  box.setAttribute("aria-label", `Remove document ${row.rank}`);
  box.addEventListener("change", () => tick([row], box.checked));
  return element("li", {}, element("label", {}, box), candidateView(row));
}

function showMore() {
  const list = byId("rows");
  const start = list.children.length;
  list.append(...listed.slice(start, start + Math.max(PAGE_SIZE, Math.min(start, 400))).map(listItem));
  byId("more").hidden = list.children.length === listed.length;
  byId("count").value = `${count(list.children.length)} of ${count(listed.length)} shown`;
  return list.children[start];
}

function isInView(row, view) {
  if (view.startsWith("cause")) return view === `cause ${row.cause}`;
  return { all: true, removed: isRemoved(row), reviewed: row.review }[view] || row.stance === view;
}

// A word matches a part of the text, or the whole of a label.
function matches(row, word) {
  row.searched ??= spoken(row.pieces.map(textOf).join(""));
  return row.searched.includes(word) || namesOf(row).includes(word);
}

function namesOf(row) {
  const [file, name] = [row.entry.file, row.entry.file?.split("/").at(-1)];
  return [row.id, row.source, row.stance, row.path, file, name].filter(Boolean).map((label) => label.toLowerCase());
}

const isNamed = (row) => namesOf(row).includes(byId("search").value.trim().toLowerCase());

function relist() {
  const [view, words] = [byId("view").value, searchWords().filter(Boolean)];
  listed = rows.filter((row) => isInView(row, view) && (isNamed(row) || words.every((word) => matches(row, word))));
  if (byId("order").value === "worst") listed.reverse();
  byId("rows").replaceChildren();
  showMore();
}

byId("cut").max = rows.length;
byId("cut").addEventListener("blur", update);
for (const input of [byId("cut"), byId("cut-slider")]) {
  input.addEventListener("input", () => input.value === "" || moveCut(input.valueAsNumber));
  input.addEventListener("change", () => byId("view").value === "removed" && relist());
}
for (const id of ["search", "view", "order"]) byId(id).addEventListener("input", relist);
for (const link of document.querySelectorAll("a[data-view]")) {
  link.addEventListener("click", () => {
    [byId("view").value, byId("search").value] = [link.dataset.view, ""];
    relist();
  });
}
byId("more").addEventListener("click", () => showMore().querySelector("summary").focus());
byId("tick-all").addEventListener("click", () => tick(listed, true));
byId("untick-all").addEventListener("click", () => tick(listed, false));
byId("download").addEventListener("click", download);
byId("reset").addEventListener("click", () => {
  Object.assign(choice, { cut: proposedCut, isMoved: false, ticks: {} });
  update();
  relist();
  byId("download").focus();
});
copiesOnClick(byId("copy-ids"), () => removedRows().map((row) => `${row.entry.doc_id}\n`).join(""));

remember((storage) => Object.assign(choice, JSON.parse(storage.getItem(runId))));
update();
relist();
