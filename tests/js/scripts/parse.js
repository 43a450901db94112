// Prints the syntax tree, without positions, of each source given on standard input.
import { json } from "node:stream/consumers";
import { parseAst } from "vite";

const trees = (await json(process.stdin)).map((source) => parseAst(source));
console.log(JSON.stringify(trees, (key, value) => (key === "start" || key === "end" ? undefined : value)));
