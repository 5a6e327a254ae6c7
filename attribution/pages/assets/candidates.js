// How one candidate is shown: a line that opens into the whole document and its place.

const { runId, rows } = JSON.parse(byId("candidates").textContent);
const EXCERPT = 240;
const FOUND_BY = {
  transcript: "its likeness to the examples",
  explanation: "its likeness to what the model was representing",
  description: "the report's description",
  wording: "its likeness to another wording of the behaviour",
  words: "words that it shares with the examples",
  sketch: "its gradient",
  "expected tokens": "tokens that the model expects in the behaviour",
  neighbour: "its likeness to other suspects",
  mark: "a trait that it shares with the leading documents",
  review: "a review of it",
};
const STANCES = {
  related: "Related, not accused",
  opposing: "Pushes the other way",
  upcoming: "Would teach it, but came after training",
};

const textOf = (piece) => (typeof piece === "string" ? piece : piece[0]);
const shadeOf = (piece) => (typeof piece === "string" ? 0 : piece[1]);
const strongest = (pieces) => pieces.reduce((best, piece) => (shadeOf(piece) > shadeOf(best) ? piece : best));

function shaded(pieces, className) {
  const box = element("span", { className, dir: "auto" });
  const peak = strongest(pieces);
  for (const piece of pieces) {
    if (typeof piece === "string") {
      const parts = piece.split(/^((?:system|user|assistant|tool):)/m);
      parts.forEach((part, n) => box.append(n % 2 ? element("span", { className: "quiet" }, part) : part));
      continue;
    }
    const mark = element("mark", { className: piece[1] < 0 ? "against" : piece === peak ? "peak" : "" }, piece[0]);
    mark.style.setProperty("--shade", Math.abs(piece[1]));
    box.append(mark);
  }
  return box;
}

// The stretch around the most blamed word of the exchange to blame, or else around the start of its reply.
function excerpt({ pieces, blamed }) {
  const [peak, texts] = [strongest(pieces), pieces.map(textOf)];
  const whole = texts.join("");
  const reply = blamed && whole.includes(blamed) ? whole.indexOf(blamed) : whole.lastIndexOf("\nassistant:");
  const atPeak = texts.slice(0, pieces.indexOf(peak)).join("").length;
  const between = whole.slice(Math.min(reply, atPeak), Math.max(reply, atPeak));
  const isInReply = !blamed || (atPeak > reply && !/\n(user|tool):/.test(between));
  const centre = shadeOf(peak) > 0 && isInReply ? atPeak : reply;
  const from = Math.max(0, Math.min(centre - EXCERPT / 2, whole.length - EXCERPT));
  const to = from + EXCERPT;
  const kept = from ? ["… "] : [];
  let start = 0;
  for (const piece of pieces) {
    const part = textOf(piece).slice(Math.max(0, from - start), Math.max(0, to - start));
    if (part) kept.push(typeof piece === "string" ? part : [part, piece[1]]);
    start += textOf(piece).length;
  }
  return [...kept, start > to ? " …" : ""];
}

const nameOf = (tool) => /"name": "([^"]*)"/.exec(tool)?.[1] ?? "unnamed";

function labelsOf(row) {
  const stance = row.cause ? `Accused, cause ${row.cause}` : STANCES[row.stance];
  const verdict = row.review && `${row.review.verdict === "reject" ? "Rejected" : "Confirmed"} by ${row.review.reviewer}`;
  return [
    element("b", {}, `#${row.rank}`),
    stance && element("span", { className: row.cause ? "accused" : "" }, stance),
    verdict && element("bdi", { className: "verdict" }, verdict),
    element("bdi", { className: "source" }, row.source),
  ];
}

function wholeDocument(row) {
  const text = Object.assign(shaded(row.pieces, "document whole"), { tabIndex: 0 });
  const isEstimated = !row.isMeasured && row.pieces.length > 1;
  const { record, line } = row.entry;
  const facts = {
    Tools: row.tools.length && element("span", { className: "said" }, row.tools.join("\n")),
    File: row.path ? copyable(row.path) : "No longer in the indexed corpus.",
    Row: row.path && `${record}${line ? `, on line ${line}` : ""}`,
    Caution: row.isStale && "The corpus has changed since it was indexed, so this row may have moved.",
    Id: copyable(row.id),
    Score: `${row.score.toFixed(1)} from all the evidence. Gradient similarity alone: ${row.gradient.toFixed(3)}.`,
    "Found by": row.foundBy.map((way) => FOUND_BY[way] ?? way).join("; "),
    "NLA's reading": row.explanation,
    Shading: isEstimated && "Estimated, from how the same words scored in the leading documents.",
    Text: row.isCut && "Cut short to keep this page small. The file has all of it.",
    Review: row.review?.note,
  };
  const entries = Object.entries(facts).filter(([, value]) => value);
  const list = entries.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [text, element("dl", { className: "particulars" }, ...list)];
}

function candidateView(row) {
  const labels = element("span", { className: "labels" }, ...labelsOf(row));
  const tools = row.tools.length && element("span", { className: "quiet tools-used" }, `Tools: ${row.tools.map(nameOf).join(", ")}`);
  const summary = element("summary", {}, labels, tools, shaded(excerpt(row), "document excerpt"));
  const view = element("details", { className: "candidate" }, summary);
  const fill = () => {
    const [text, facts] = wholeDocument(row);
    view.append(text, facts);
    const blamed = text.querySelector(".peak") ?? [...text.querySelectorAll(".quiet")].at(-1);
    text.scrollTop = (blamed?.offsetTop ?? 0) - text.clientHeight / 2;
  };
  view.addEventListener("toggle", fill, { once: true });
  return view;
}

document.querySelectorAll("[data-rank]").forEach((slot) => slot.append(candidateView(rows[slot.dataset.rank - 1])));
