"use strict";
// What every page has: small helpers, and a button that copies each command.

const byId = (id) => document.getElementById(id);
const searchWords = () => byId("search").value.toLowerCase().split(/\s+/);
// A transcript's text for searching, without the labels that we gave its speakers.
const spoken = (text) => text.replace(/^(?:(?:system|user|assistant|tool):|\[(?:chosen|rejected)\]$)/gm, "").toLowerCase();

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Browsers withhold the clipboard from some local pages, and leave them the older way.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    return document.execCommand("copy");
  }
}

function copiesOnClick(button, getText) {
  const label = button.textContent;
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    button.textContent = (await copyText(getText())) ? "Copied" : "Not copied";
    setTimeout(() => (button.textContent = label), 1500);
  });
  return button;
}

function copyable(text) {
  return withCopyButton(element("div", { className: "command" }, element("code", {}, text)));
}

function withCopyButton(box) {
  box.append(copiesOnClick(element("button", {}, "Copy"), () => box.querySelector("code").textContent));
  return box;
}

document.querySelectorAll(".command").forEach(withCopyButton);
