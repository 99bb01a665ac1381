import assert from "node:assert/strict";
import test from "node:test";
import { find } from "../rules/doubled-word.js";

test("finds a doubled word", () => assert.deepEqual(find("Mind the the step."), ["the the"]));
