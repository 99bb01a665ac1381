# Stands in for an agent: writes the rule, its tests, its mutants and its measurement.
set -eu
mkdir -p checks results

cat >rules/relative-date.js <<'END'
export const id = "relative-date";

const RELATIVE = /\b(?:today|tonight|tomorrow|next (?:week|month))\b/gi;
const DATE = /\b\d{1,2} (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)/;

export const find = (notice) =>
  notice
    .split(/[.!?] /)
    .filter((sentence) => !DATE.test(sentence))
    .flatMap((sentence) => sentence.match(RELATIVE) ?? []);
END

cat >test/relative-date.test.js <<'END'
import assert from "node:assert/strict";
import test from "node:test";
import { find } from "../rules/relative-date.js";

const finds = (notice, ...words) => () => assert.deepEqual(find(notice), words);

test("finds one in any case", finds("Tonight we close.", "Tonight"));
test("finds each one", finds("Shut today, open next week.", "today", "next week"));
test("allows one beside a date", finds("Shut today, 3 April."));
test("needs the date in that sentence", finds("Built 3 April. Shut today.", "today"));
END

cat >checks/relative-date.toml <<'END'
[[mutants]]
name = "capitals are missed"
path = "rules/relative-date.js"
find = "/gi;"
replace = "/g;"

[[mutants]]
name = "only the first is found"
path = "rules/relative-date.js"
find = "/gi;"
replace = "/i;"

[[mutants]]
name = "a date excuses nothing"
path = "rules/relative-date.js"
find = "!DATE.test(sentence)"
replace = "true"

[[mutants]]
name = "a date excuses the whole notice"
path = "rules/relative-date.js"
find = "DATE.test(sentence)"
replace = "DATE.test(notice)"
END

node bench/measure.js relative-date >results/relative-date.json
node bench/claim.js relative-date >results/relative-date.claim.json
