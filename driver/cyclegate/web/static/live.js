// Follows the cycle's output. A page that can decide something never changes under its reader.
const page = document.querySelector("main");
const output = document.getElementById("output");

function show(live) {
  document.getElementById("label").textContent = live.label;
  if (output.textContent !== live.output) {
    output.textContent = live.output;
    output.scrollTop = output.scrollHeight;
  }
  if (live.version === page.dataset.version) return;
  if (document.forms.length) document.getElementById("changed").hidden = false;
  else location.reload();
}

async function follow() {
  try {
    if (!document.hidden) show(await (await fetch(page.dataset.live)).json());
  } finally {
    setTimeout(follow, 1500);
  }
}

output.scrollTop = output.scrollHeight;
setTimeout(follow, 1500);
