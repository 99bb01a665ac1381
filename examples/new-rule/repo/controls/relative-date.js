// Plants one fault in a sound notice. It goes through lint(), and so runs before the rule exists.
import assert from "node:assert/strict";
import { lint } from "../lint.js";

assert.deepEqual(lint("The roof is mended on 9 June."), [], "a sound notice was flagged");
assert.deepEqual(
  lint("The roof is mended tomorrow."),
  [{ rule: "relative-date", text: "tomorrow" }],
  "the planted relative date was missed",
);
