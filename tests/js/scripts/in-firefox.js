// Runs the [file, name] tests in the page's query, and logs their outcomes.
import { runTests } from "./support.js";

const outcomes = (await navigator.gpu?.requestAdapter())
  ? await runTests(JSON.parse(new URLSearchParams(location.search).get("tests")))
  : null;
dump(`outcomes: ${JSON.stringify(outcomes)}\n`);
