// Keeps a page up to date, and sends its forms, without ever reloading it. The server renders
// everything: this script fetches the page again and swaps the parts that have changed.
const POLL_MS = 1500;
const $ = (id) => document.getElementById(id);
const state = document.body.dataset;
const partsOf = (page) => [...page.querySelectorAll("[data-part]")];
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// Each part as the server last sent it. The reader may have opened or typed things since.
const sent = new Map(partsOf(document).map((part) => [part.id, part.outerHTML]));
let decisions = 0; // Lets a refresh notice that a form was sent while it was loading.
let isSending = false;
let isPressing = false;

// The note is stored until a decision sends it, so that it outlasts its box and a reload.
const NOTE = `note ${location.pathname}`;

function showNote() {
  const note = sessionStorage.getItem(NOTE) ?? "";
  if ($("note") && $("note").value !== note) $("note").value = note;
  $("unsent-note").textContent = note;
  $("unsent").hidden = !note.trim() || Boolean($("note"));
}

function discardNote() {
  sessionStorage.removeItem(NOTE);
  showNote();
}

function swap(part) {
  if (sent.get(part.id) === part.outerHTML) return;
  sent.set(part.id, part.outerHTML);
  const old = $(part.id);
  const { id, selectionStart, selectionEnd } = document.activeElement;
  const hadFocus = old.contains(document.activeElement);
  old.replaceWith(part);
  for (const each of old.querySelectorAll("details[id], input[id], textarea[id]")) {
    const kept = each.matches("details") ? "open" : "value";
    if ($(each.id)) $(each.id)[kept] = each[kept];
  }
  if (hadFocus && $(id)) {
    $(id).focus({ preventScroll: true });
    $(id).setSelectionRange?.(selectionStart, selectionEnd);
  }
}

// What a decision led to is shown in view, since the top of the page may have scrolled away.
function announce(news) {
  if (news.textContent === $("news").textContent) return;
  $("news").textContent = news.textContent;
  $("news").className = news.className;
  $("news").hidden = !news.textContent;
}

function show(page) {
  const { version, subject } = page.body.dataset;
  state.version = version;
  // Never swap the draft or proposal that the reader is deciding on for a different one.
  $("changed").hidden = !(subject && state.subject && subject !== state.subject);
  if (!$("changed").hidden) {
    $("change").textContent = page.getElementById("change").textContent;
    $("news").hidden = true;
    return;
  }
  announce(page.getElementById("news"));
  state.subject = subject || state.subject;
  partsOf(page).forEach(swap);
  showNote();
}

function showOutput({ label, output }) {
  const box = $("output");
  if (!box) return;
  const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 4;
  // While the reader is scrolled up, the text stays still too.
  if (!isAtEnd) return;
  $("label").textContent = label;
  if (box.textContent !== output) box.textContent = output;
  box.scrollTop = box.scrollHeight;
}

function showServer(isUp) {
  $("gone").hidden = isUp;
  document.body.classList.toggle("gone", !isUp);
}

function showRefusal(page) {
  $("refusal").textContent = page.getElementById("error")?.textContent ?? page.body.textContent;
  $("refusal").hidden = false;
}

async function refresh() {
  const before = decisions;
  const response = await fetch(state.live);
  showServer(response.status !== 403); // A restarted server has a new token.
  if (!response.ok) return;
  const live = await response.json();
  if (live.version !== state.version && !isSending) {
    const page = await parse(await fetch(location.pathname + location.search));
    // A swap in the middle of a click would swallow it.
    if (page.body.dataset.version && before === decisions && !isPressing) show(page);
  }
  showOutput(live);
}

async function poll() {
  if (!document.hidden) await refresh().catch(() => showServer(false));
  setTimeout(poll, POLL_MS);
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const response = await fetch(button.formAction, { method: "POST", body });
  const page = await parse(response);
  if (!response.ok) return showRefusal(page);
  form.reset();
  if ("takesNote" in button.dataset) discardNote();
  else showNote();
  // Any other decision asks for something new. An approval is for what is on the page, so if the
  // answer has another draft, a second click must not land it.
  if (form.id === "decide" && button.name !== "digest") state.subject = "";
  show(page);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  if (isSending || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  decisions += 1;
  isSending = true;
  $("refusal").hidden = true;
  // The answer is announced even if it is the same as last time.
  if (button.name === "digest") $("news").textContent = "";
  $("news").hidden = true;
  form.ariaBusy = "true";
  await send(form, button).catch(() => showServer(false));
  form.ariaBusy = null;
  isSending = false;
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  // The second click of a double click may fall on a control that the first one revealed.
  if (control && event.detail > 1) return event.preventDefault();
  if (control?.dataset.expand) {
    const files = control.closest("[data-part]").querySelectorAll(".file");
    for (const file of files) file.open = control.dataset.expand === "true";
  }
  if (control?.matches(".files a")) $(control.hash.slice(1)).open = true;
  if (event.target.matches("#refusal, #news")) event.target.hidden = true;
  if (control?.id === "discard") discardNote();
  if (control?.id === "shortcut") {
    event.preventDefault(); // Following the link would scroll away from the reader's place.
    $("note")?.focus({ preventScroll: true });
  }
});

document.addEventListener("input", ({ target }) => {
  if (target.id === "note") sessionStorage.setItem(NOTE, target.value);
});

document.addEventListener("pointerdown", (event) => (isPressing = event.button === 0));
for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, () => (isPressing = false));
}

showNote();
if (state.live) poll();
