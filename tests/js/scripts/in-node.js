// Runs the [file, name] tests given on standard input with Dawn, and prints the failures.
import { readFileSync } from "node:fs";
import { create } from "webgpu";
import { disposeSharedKernelRuntime } from "./dist/index.js";
import { devices, runTests } from "./support.js";

Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]) } });
const outcomes = await runTests(JSON.parse(readFileSync(0, "utf8")));
// The process ends once no device is left. Under process.exit(), Dawn sometimes crashes on live ones.
await disposeSharedKernelRuntime();
for (const device of devices) device.destroy();
console.log(JSON.stringify(outcomes));
