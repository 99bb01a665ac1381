// Prints the claim that a rule's measurement supports. Usage: node bench/claim.js RULE
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

const id = process.argv[2];
const path = `results/${id}.json`;
const bytes = readFileSync(path);
const { stale, sound } = JSON.parse(bytes);
const text = `${id} flags ${stale} notices that go stale, and ${sound} that don't.`;
const sha256 = createHash("sha256").update(bytes).digest("hex");
const evidence = [{ path, sha256 }, { test: `test/${id}.test.js` }];

console.log(JSON.stringify({ id, text, evidence }, null, 2));
