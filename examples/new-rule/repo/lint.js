// Checks a notice for a library's board with every rule in rules/.
import { readdirSync } from "node:fs";

const files = readdirSync(new URL("rules", import.meta.url));
const rules = await Promise.all(files.map((file) => import(`./rules/${file}`)));

export function lint(notice) {
  return rules.flatMap(({ id, find }) => find(notice).map((text) => ({ rule: id, text })));
}
