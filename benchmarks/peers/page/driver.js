// The functions that the benchmark calls in a page. Each page loads one library.
/** @import { Library, Untyped, Mode, Task } from "./types.js" */
import { ARRAY_TYPES, countElements, mapPorts } from "./modes.js";

/** @type {Library} */
let library;
/** @type {Task} */
let task;
/** @type {Map<string, Mode>} */
const modes = new Map();

/**
 * @param {string} adapter The name of the library's adapter module in this directory.
 * @param {string} url The library.
 */
export async function openLibrary(adapter, url) {
  library = await (await import(`./${adapter}.js`)).loadLibrary(url);
  return Object.keys(library.modes);
}

/**
 * @param {Untyped} row A task whose inputs are offsets into a pool of float32 values.
 * @param {string} poolUrl
 */
export async function setUpRow(row, poolUrl) {
  for (const mode of modes.values()) await mode.close?.();
  modes.clear();
  const ArrayType = ARRAY_TYPES[/** @type {Task["dtype"]} */ (row.dtype)];
  const pool = new ArrayType(new Float32Array(await (await fetch(poolUrl)).arrayBuffer()));
  const inputs = mapPorts(row.inputs, (/** @type {Untyped} */ { shape, start }) => {
    const data = new ArrayType(countElements(shape));
    for (let offset = -start; offset < data.length; offset += pool.length) {
      data.set(pool.subarray(Math.max(0, -offset), data.length - offset), Math.max(0, offset));
    }
    return { data, shape };
  });
  task = { ...row, inputs };
}

/**
 * Creates a mode and warms it up. The dispatches show that no work was skipped or left to the CPU.
 * @param {string} name
 * @param {number[]} rows The indices of the output rows to return.
 */
export async function checkMode(name, rows) {
  const mode = await library.modes[name](task);
  modes.set(name, mode);
  // A graph is captured in its first run, and replayed from then on.
  if (!name.startsWith("host")) await mode.run(1);
  const { prototype } = GPUComputePassEncoder;
  const { dispatchWorkgroups } = prototype;
  let dispatches = 0;
  prototype.dispatchWorkgroups = function (...grid) {
    dispatches++;
    return dispatchWorkgroups.apply(this, grid);
  };
  const data = await mode.result().finally(() => Object.assign(prototype, { dispatchWorkgroups }));
  const [, length] = task.shape;
  const values = new Float32Array(rows.length * length);
  for (const [index, row] of rows.entries())
    values.set(data.subarray(row * length, (row + 1) * length), index * length);
  const repeats = mode.repeats ?? 1;
  return { values: new Uint8Array(values.buffer).toBase64(), dispatches, repeats };
}

/**
 * The seconds that this many calls take.
 * @param {string} name
 * @param {number} callCount
 */
export async function timeMode(name, callCount) {
  const start = performance.now();
  await modes.get(name)?.run(callCount);
  return (performance.now() - start) / 1000;
}

/**
 * The seconds from importing the library to a result on the host, and that result.
 * @param {string} adapter
 * @param {string} url
 * @param {Untyped} row
 * @param {number[]} values
 */
export async function timeFirstResult(adapter, url, row, values) {
  const start = performance.now();
  await openLibrary(adapter, url);
  const inputs = { x: { data: Float32Array.from(values), shape: row.shape } };
  const data = await (await library.modes.host({ ...row, inputs })).result();
  return [(performance.now() - start) / 1000, [...data]];
}
