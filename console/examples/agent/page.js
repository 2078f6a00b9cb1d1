// Shows the agent's stream. The browser reconnects by itself, and says which item it saw last.

/** @typedef {{ kind: "word" | "note" | "question", text: string }} Shown */

const API = "admin/api";
const feed = new EventSource(`${API}/live/feed?id=chat&stream=shown`);

/** @param {string} kind @param {string} text */
function addParagraph(kind, text) {
  const paragraph = Object.assign(document.createElement("p"), { className: kind });
  paragraph.append(text);
  document.querySelector("main")?.append(paragraph);
  return paragraph;
}

/** @param {string} label @param {boolean} value @param {string} cursor */
function answerButton(label, value, cursor) {
  const button = Object.assign(document.createElement("button"), { textContent: label });
  button.addEventListener("click", () =>
    fetch(`${API}/run/signal`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      // However often it is clicked, the question gets one answer.
      body: JSON.stringify({ id: "chat", name: "approval", value, request_key: cursor }),
    }),
  );
  return button;
}

feed.addEventListener("message", (event) => {
  /** @type {{ value: Shown, cursor: string, begins_again: boolean }} */
  const { value, cursor, begins_again } = JSON.parse(event.data);
  for (const button of document.querySelectorAll("button")) button.remove();
  if (value.kind === "word") {
    const answer = document.querySelector("p.word:last-child") ?? addParagraph("word", "");
    if (begins_again) answer.replaceChildren();
    answer.append(value.text);
  } else if (value.kind === "question") {
    const buttons = [answerButton("Approve", true, cursor), answerButton("Refuse", false, cursor)];
    addParagraph("question", value.text).append(...buttons);
  } else {
    addParagraph("note", value.text);
  }
});

feed.addEventListener("end", () => {
  feed.close();
  addParagraph("note", "The agent has finished.");
});
