// Resolves the calls on standard input twice: manifest.json by @huggingface/jinja, and kernel.js by the runtime.
import { readFileSync } from "node:fs";
import { Environment, Interpreter, parse, tokenize } from "@huggingface/jinja";

const { runtime, calls } = JSON.parse(readFileSync(0, "utf8"));
const { resolveCall } = await import(runtime);

const unwrapValue = (value) => {
  if (value.type === "UndefinedValue") throw new Error("an expression gave undefined");
  return Array.isArray(value.value) ? value.value.map(unwrapValue) : value.value;
};
const toNumbers = (shape) => shape.map((item) => item.value ?? item);
// The loader's helpers, as far as our plans use them.
const HELPERS = {
  broadcastable: (from, to) =>
    from.length <= to.length &&
    toNumbers(from).every((n, k) => n === 1 || n === toNumbers(to).at(k - from.length)),
  broadcastShape: (...shapes) => {
    const rank = Math.max(...shapes.map((shape) => shape.length));
    const [a, b] = shapes.map((shape) => [...Array(rank - shape.length).fill(1), ...toNumbers(shape)]);
    return a.map((length, axis) => (length === 1 ? b[axis] : length));
  },
  fill: (value, length) => Array(length).fill(value),
  inner: (shape, axis) => HELPERS.numel(shape.slice(axis + 1)),
  ceilDiv: (a, b) => Math.ceil(a / b),
  max: Math.max,
  min: Math.min,
  numel: (shape) => toNumbers(shape).reduce((a, b) => a * b, 1),
  prefix: (shape, length) => toNumbers(shape).slice(0, length),
  sameShape: (a, b) => String(toNumbers(a)) === String(toNumbers(b)),
};

const parsedExpressions = new Map();

function evaluate(expression, scope) {
  const environment = new Environment();
  for (const [name, value] of Object.entries({ ...HELPERS, ...scope })) environment.set(name, value);
  if (!parsedExpressions.has(expression))
    parsedExpressions.set(expression, parse(tokenize(`{{ ${expression} }}`)));
  const [node] = parsedExpressions.get(expression).body;
  return unwrapValue(new Interpreter(environment).evaluate(node, environment));
}

const toHex = (bytes) => Buffer.from(bytes).toString("hex");

function expandFamily(entry) {
  if (!entry.cases) return entry;
  const substitute = (text, values) =>
    /^\{\w+\}$/.test(text) ? values[text.slice(1, -1)] : text.replace(/\{(\w+)\}/g, (_, key) => values[key]);
  return entry.cases.flatMap((values) =>
    JSON.parse(JSON.stringify(entry.variants), (_, value) =>
      typeof value === "string" ? substitute(value, values) : value,
    ),
  );
}

function resolveWithJinja(manifest, { dtype, shapes, attrs, limits, outputs }) {
  const scope = { shapes: { ...shapes }, attrs, logicalDtypes: { T: dtype } };
  const ports = Object.keys({ ...manifest.inputs, ...manifest.outputs });
  scope.present = Object.fromEntries(ports.map((name) => [name, name in shapes || name in outputs]));
  const getRanks = () =>
    Object.fromEntries(Object.entries(scope.shapes).map(([name, shape]) => [name, shape.length]));
  scope.ranks = getRanks();
  for (const name in outputs) scope.shapes[name] ??= evaluate(manifest.outputs[name].shape, scope);
  scope.ranks = getRanks();
  scope.device = { limits };
  const deriveValues = (expressions = {}) => {
    for (const [name, expression] of Object.entries(expressions)) scope[name] = evaluate(expression, scope);
  };
  deriveValues(manifest.derive);
  const variant = manifest.variants
    .toSorted((a, b) => (b.priority ?? 0) - (a.priority ?? 0))
    .find(({ when }) => when.every((condition) => evaluate(condition, scope) === true));
  if (variant.id === "problem") return { error: scope.problem };
  deriveValues(variant.derive);
  const dispatches = variant.passes.map(({ shader, bindings, dispatch }) => {
    const { struct } = bindings.at(-1);
    const block = Buffer.alloc(Math.ceil(struct.length / 4) * 16);
    for (const [index, { type, value }] of struct.entries()) {
      const write = { u32: "writeUInt32LE", i32: "writeInt32LE", f32: "writeFloatLE" }[type];
      block[write](evaluate(value, scope), 4 * index);
    }
    return [
      shader,
      bindings.slice(0, -1).map((binding) => binding.arg ?? binding),
      toHex(block),
      [evaluate(dispatch.x, scope), evaluate(dispatch.y, scope)],
    ];
  });
  return {
    shapes: scope.shapes,
    dispatches: dispatches.filter(([, , , [x, y]]) => x * y),
  };
}

function resolveWithRuntime(op, call) {
  try {
    const { shapes, dispatches } = resolveCall(op, call, { limits: call.limits, features: new Set() });
    return {
      shapes,
      dispatches: dispatches.map(({ pass, bindings, grid }) => [
        pass.shader,
        bindings.slice(0, -1).map((binding) => [binding].flat()[0]),
        toHex(bindings.at(-1)),
        grid,
      ]),
    };
  } catch (error) {
    return { error: error.message };
  }
}

function readManifest(bundle) {
  const manifest = JSON.parse(readFileSync(new URL(`${bundle}/build/webgpu/manifest.json`), "utf8"));
  return { ...manifest, variants: manifest.variants.flatMap(expandFamily) };
}

const results = [];
const manifests = {};
for (const call of calls) {
  manifests[call.bundle] ??= readManifest(call.bundle);
  const manifest = manifests[call.bundle];
  const { default: op } = await import(`${call.bundle}/kernel.js`);
  const inHub = manifest.typeConstraints.T.includes(call.dtype);
  results.push({
    compiled: resolveWithRuntime(op, call),
    jinja: inHub ? resolveWithJinja(manifest, call) : null,
  });
}
console.log(JSON.stringify(results));
