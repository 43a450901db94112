// Prints the shaders in the module of each bundle whose URL is given on standard input.
import { readFileSync } from "node:fs";

const modules = [];
for (const url of JSON.parse(readFileSync(0, "utf8"))) {
  const { default: op } = await import(`${url}/kernel.js`);
  modules.push({ ...op.shaders, ...(await op.lazy?.float64())?.default });
}
console.log(JSON.stringify(modules));
