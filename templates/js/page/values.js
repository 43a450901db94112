// Converts the tensors of test.json and bench.json to arrays, and results to numbers.
/** @import { Case, DType, Port } from "./types.js" */

/** The widths of the 16-bit dtypes' fractions. Not every browser with WebGPU has Float16Array. */
export const FRACTION_BITS = /** @type {Record<string, number>} */ ({ float16: 10, bfloat16: 7 });
// Random values repeat after this many: a prime, so that rows differ.
const PERIOD = 65521;

/** @param {number} fractionBits */
const getHalfFormat = (fractionBits) => ({
  implicitBit: 2 ** fractionBits,
  minExponent: 2 - 2 ** (14 - fractionBits),
  infinity: 0x8000 - 2 ** fractionBits,
});

/**
 * The bits of the nearest value, with ties to even.
 * @param {number} value
 * @param {ReturnType<typeof getHalfFormat>} format
 */
function encodeHalf(value, { implicitBit, minExponent, infinity }) {
  if (Number.isNaN(value)) return infinity + implicitBit / 2;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.min(Math.abs(value), 2 ** 128);
  const exponent = Math.max(Math.floor(Math.log2(magnitude)), minExponent);
  const steps = (magnitude / 2 ** exponent) * implicitBit;
  const rounded = Math.round(steps) - (steps % 2 === 0.5 ? 1 : 0);
  return sign + Math.min((exponent - minExponent) * implicitBit + rounded, infinity);
}

/**
 * @param {number} bits
 * @param {ReturnType<typeof getHalfFormat>} format
 */
function decodeHalf(bits, { implicitBit, minExponent, infinity }) {
  const [sign, magnitude] = [bits & 0x8000 ? -1 : 1, bits & 0x7fff];
  if (magnitude >= infinity) return magnitude > infinity ? NaN : sign * Infinity;
  const binade = Math.max(Math.floor(magnitude / implicitBit) - 1, 0);
  return sign * (magnitude / implicitBit - binade) * 2 ** (binade + minExponent);
}

/**
 * A tensor's data: these values, rounded, and repeated to fill the shape.
 * @param {Port} port
 * @param {number[]} values
 */
export function encodeValues({ dtype, shape }, values) {
  const ArrayType = dtype === "float32" ? Float32Array : dtype === "float64" ? Float64Array : Uint16Array;
  const data = new ArrayType(countElements(shape));
  const format = getHalfFormat(FRACTION_BITS[dtype]);
  data.set(
    values
      .slice(0, data.length)
      .map((value) => (ArrayType === Uint16Array ? encodeHalf(value, format) : value)),
  );
  for (let filledCount = values.length; filledCount && filledCount < data.length; filledCount *= 2)
    data.copyWithin(filledCount, 0, filledCount);
  return data;
}

/**
 * @param {DType} dtype
 * @param {ArrayLike<number>} data As `encodeValues` returns it.
 */
export function decodeValues(dtype, data) {
  const format = getHalfFormat(FRACTION_BITS[dtype]);
  return Array.from(data, (value) => (dtype in FRACTION_BITS ? decodeHalf(value, format) : value));
}

/** @param {number[]} shape */
export const countElements = (shape) => shape.reduce((count, length) => count * length, 1);

/** @param {number[]} values */
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** @param {Case} testCase */
export const getDtype = ({ inputs }) => Object.values(inputs)[0].dtype;

/**
 * A tensor's listed values, or one period of seeded, normally distributed ones.
 * @param {Port} port
 */
export function getValues({ shape, data, seed = 0, scale = 1 }) {
  if (data && data.values.length !== countElements(shape)) {
    throw new Error(`shape [${shape}] does not match ${data.values.length} values`);
  }
  // JSON encodes NaN and the infinities as strings.
  if (data) return data.values.map(Number);
  let state = Math.imul(seed + 1, 0x9e3779b9);
  const sampleUniform = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const sampleNormal = () =>
    scale * Math.sqrt(-2 * Math.log(sampleUniform())) * Math.cos(2 * Math.PI * sampleUniform());
  return Array.from({ length: Math.min(countElements(shape), PERIOD) }, sampleNormal);
}

/**
 * Those values, rounded to the tensor's dtype.
 * @param {Port} port
 */
export const getRoundedValues = (port) => decodeValues(port.dtype, encodeValues(port, getValues(port)));

/**
 * @template From, To
 * @param {Record<string, From>} ports
 * @param {(port: From, name: string) => To} transform
 * @returns {Record<string, To>}
 */
export const mapPorts = (ports, transform) =>
  Object.fromEntries(Object.entries(ports).map(([name, port]) => [name, transform(port, name)]));
