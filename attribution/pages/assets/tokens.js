// Choosing a token shows what the NLA read there.

function wireTranscript(transcript) {
  const tokens = [...transcript.querySelectorAll(".token")];
  const readings = [...transcript.querySelectorAll(".reading")];
  const explained = [...transcript.querySelectorAll(".explained")];
  const unexplained = transcript.querySelector(".unexplained");
  function choose(chosen) {
    tokens.forEach((token, index) => {
      token.tabIndex = index === chosen ? 0 : -1;
      token.setAttribute("aria-pressed", index === chosen);
    });
    readings.forEach((reading, index) => (reading.hidden = explained[index] !== tokens[chosen]));
    unexplained.hidden = explained.includes(tokens[chosen]);
    unexplained.querySelector("output").value = `${Math.round(100 * tokens[chosen].style.getPropertyValue("--shade"))}%`;
  }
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

document.querySelectorAll(".transcript").forEach(wireTranscript);
