import { download, getKernel, upload } from "./dist/index.js";
import { assertEqual, assertRejects, createTensor } from "./support.js";

const VALUES = [1, 2, 3, 4];
const UNSUPPORTED_KEYS = {
  strides: [1, 2],
  stride: [0, 1],
  rowPitch: 256,
  bytesPerRow: 256,
  byteStrides: [4, 8],
  storage_offset: 1,
  byteoffset: 256,
  layout: "NHWC",
  order: "F",
  columnMajor: true,
  isContiguous: false,
  transposed: true,
  littleEndian: false,
  scale: 0,
  zeroPoint: 8,
  type: "int32",
  dType: "bfloat16",
  logicalDtype: "int32",
  storageDtype: "float16",
};

export async function keysThatChangeTheMeaningOfDataAreRejectedByEveryFunction() {
  const neg = await getKernel("ai.onnx.Neg");
  const host = createTensor(VALUES, [2, 2]);
  const [x, y] = [upload(host), upload(host)];
  for (const [key, value] of Object.entries(UNSUPPORTED_KEYS)) {
    const withKey = (tensor) => ({ ...tensor, [key]: value });
    for (const [prefix, call] of [
      ["ai.onnx.Neg: x", () => neg({ x: withKey(host) })],
      ["ai.onnx.Neg: x", () => neg({ x: withKey(x) })],
      ["ai.onnx.Neg: y", () => neg({ x }, { outputs: { y: withKey(host) } })],
      ["ai.onnx.Neg: y", () => neg({ x }, { outputs: { y: withKey(y) } })],
      ["ai.onnx.Neg: x", () => neg.prepare({ x: withKey(x) })],
      ["ai.onnx.Neg: y", () => neg.prepare({ x }, { outputs: { y: withKey(y) } })],
      ["upload: the tensor", () => upload(withKey(host))],
      ["download: the tensor", () => download(withKey(x))],
    ]) {
      await assertRejects(call, `${prefix}.${key} cannot be`);
    }
  }
  await assertRejects(() => neg({ x: { ...host, byteOffset: 4 } }), "x.byteOffset cannot be 4");
  await assertRejects(() => neg({ x: { ...x, data: host.data } }), "x must be { data, shape } or { buffer");
}

export async function stridesFromAnInheritedGetterAreRejected() {
  class Transposed {
    get strides() {
      return [1, 2];
    }
  }
  const x = Object.assign(new (class extends Transposed {})(), createTensor(VALUES, [2, 2]));
  const neg = await getKernel("ai.onnx.Neg");
  await assertRejects(() => neg({ x }), "x.strides cannot be [1, 2]; expected dense row-major float32");
}

export async function keysThatDoNotChangeTheMeaningOfDataAreIgnored() {
  class LibraryTensor {
    get type() {
      return "float32";
    }
    transpose() {}
  }
  const neg = await getKernel("ai.onnx.Neg");
  const host = createTensor(VALUES, [2, 2]);
  const extra = { name: "x", dims: [2, 2], type: "float32", size: 4, location: "cpu", ort_tensor: {} };
  for (const x of [
    { ...host, ...extra },
    { ...upload(host), ...extra },
    { ...host, strides: [2, 1], offset: 0, byteOffset: 0, layout: undefined },
    { ...host, shape: [1, 4], strides: [0, 1], permanent: true, zeroCopy: true },
    Object.assign(new LibraryTensor(), host),
    Object.assign(Object.create(null), host),
  ]) {
    assertEqual((await neg({ x })).y.data, [-1, -2, -3, -4]);
  }
}
