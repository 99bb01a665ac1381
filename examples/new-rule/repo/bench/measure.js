// Prints how one rule does on the invented notices. Usage: node bench/measure.js RULE
import { readFileSync } from "node:fs";
import { lint } from "../lint.js";

const notices = JSON.parse(readFileSync(new URL("notices.json", import.meta.url)));
const isFlagged = ({ text }) => lint(text).some(({ rule }) => rule === process.argv[2]);

function count(stale) {
  const group = notices.filter((notice) => notice.stale === stale);
  return `${group.filter(isFlagged).length} of ${group.length}`;
}

console.log(JSON.stringify({ stale: count(true), sound: count(false) }));
