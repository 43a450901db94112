// The choice of a variant, and of the axes that may be split. Each test edits a copy of Neg's definition.
import { disposeSharedKernelRuntime, download, getKernel, upload } from "./dist/index.js";
import {
  assertEqual,
  assertRejects,
  createDevice,
  createFilledTensor,
  createLimitedDevice,
  createTensor,
  submitCommands,
} from "./support.js";

const importDefinition = async (opId) => (await import(`./dist/${opId}/kernel.js`)).default;

/** Run `callback` while Neg's definition has the properties that `getOverrides(definition)` returns. */
async function withEditedNeg(getOverrides, callback) {
  const op = await importDefinition("ai.onnx.Neg");
  const original = { ...op };
  Object.assign(op, await getOverrides(original));
  try {
    await callback();
  } finally {
    Object.assign(op, original);
  }
}

/** Prepends a float32 variant with these `keys`. It runs Abs, so a result shows which variant was selected. */
const prependAbsVariant = (keys) => async (neg) => {
  const abs = await importDefinition("ai.onnx.Abs");
  const variant = abs.variants.find(({ dtype }) => dtype === "float32");
  return {
    variants: [{ ...variant, ...keys }, ...neg.variants],
    shaders: { ...neg.shaders, ...abs.shaders },
  };
};

async function findOptionalFeature() {
  const [adapter, device] = [await navigator.gpu.requestAdapter(), await createDevice()];
  const candidates = ["subgroups", "shader-f16", "depth-clip-control", "float32-filterable"];
  return candidates.find((feature) => adapter.features.has(feature) && !device.features.has(feature));
}

const computeFirstValue = async (kernel, length = 1) =>
  (await kernel({ x: createFilledTensor(2, [length]) })).y.data[0];

export async function aVariantIsSelectedOnlyOnADeviceWithAllItsFeatures() {
  const feature = await findOptionalFeature();
  for (const [features, expected] of [
    [[feature], [2, -2, 2, -2]],
    [
      [feature, "unknown-feature"],
      [-2, -2, -2, -2],
    ],
  ]) {
    await withEditedNeg(prependAbsVariant({ features }), async () => {
      const devices = [await createDevice({ requiredFeatures: [feature] }), await createDevice()];
      const values = [];
      for (const device of [...devices, ...devices]) {
        values.push(await computeFirstValue(await getKernel("ai.onnx.Neg", { device })));
      }
      assertEqual(values, expected);
    });
  }
}

export async function aVariantIsSelectedOnlyIfAllItsGuardsAreTrue() {
  const when = [(scope) => scope.shapes.x[0] > 2, (scope) => scope.testLength < 5];
  const editDefinition = async (neg) => ({
    ...(await prependAbsVariant({ when })(neg)),
    derive: { ...neg.derive, testLength: (scope) => scope.shapes.x[0] },
  });
  await withEditedNeg(editDefinition, async () => {
    const device = await createDevice();
    const kernel = await getKernel("ai.onnx.Neg", { device });
    const call = kernel.prepare({ x: upload(createFilledTensor(2, [5]), { device }) });
    for (const [length, expected] of [
      [2, -2],
      [3, 2],
      [5, -2],
      [4, 2],
      [2, -2],
    ]) {
      assertEqual(await computeFirstValue(kernel, length), expected);
      call.update({ shapes: { x: [length] } });
      submitCommands(device, call.record);
      assertEqual((await download(call.outputs.y)).data[0], expected);
    }
  });
}

export async function aCallThatMatchesNoVariantRejectsButItsChunksMayMatch() {
  const when = [(scope) => scope.shapes.x[0] > 1 && scope.shapes.x[0] <= 256];
  const addGuards = (neg) => ({ variants: neg.variants.map((variant) => ({ ...variant, when })) });
  await withEditedNeg(addGuards, async () => {
    const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
    const kernel = await getKernel("ai.onnx.Neg", { device });
    await assertRejects(() => computeFirstValue(kernel), "ai.onnx.Neg: no variant matches");
    assertEqual(await computeFirstValue(kernel, 1000), -2);
  });
}

export async function compileSkipsVariantsThatNeedAMissingFeatureAndIncludesGuardedOnes() {
  const feature = await findOptionalFeature();
  const keys = { features: [feature], when: [(scope) => scope.shapes.x[0] === 1] };
  await withEditedNeg(prependAbsVariant(keys), async () => {
    for (const [requiredFeatures, expected] of [
      [[], -2],
      [[feature], 2],
    ]) {
      const device = await createDevice({ requiredFeatures });
      const createShaderModule = device.createShaderModule.bind(device);
      const labels = [];
      device.createShaderModule = (descriptor) => {
        labels.push(descriptor.label);
        return createShaderModule(descriptor);
      };
      const kernel = await getKernel("ai.onnx.Neg", { device });
      await kernel.compile({ dtype: "float32" });
      assertEqual(
        labels.some((label) => label.startsWith("abs")),
        expected === 2,
      );
      assertEqual([await computeFirstValue(kernel), await computeFirstValue(kernel, 2)], [expected, -2]);
      assertEqual(device.callCounts.createComputePipeline, 0);
    }
  });
}

export async function theDefaultDeviceHasSubgroupsAndShaderF16WhereTheAdapterDoes() {
  await disposeSharedKernelRuntime();
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  const { device } = await getKernel("ai.onnx.Neg");
  const listFeatures = ({ features }) => ["subgroups", "shader-f16"].filter((name) => features.has(name));
  assertEqual(listFeatures(device), listFeatures(adapter));
}

export async function onlyTheLeadingAxesThatSplitRankOrRowAxisCountsAreSplit() {
  const x = createTensor(Array(1200).keys(), [2, 2, 300]);
  for (const [derived, shape, canSplit] of [
    [{}, [2, 2, 300], true],
    [{ splitRank: () => 2 }, [2, 2, 300], false],
    [{ splitRank: () => 2 }, [2, 3, 200], true],
    [{ splitRank: () => 1 }, [2, 3, 200], false],
    [{ splitRank: () => 0, rowAxis: () => 3 }, [2, 3, 200], false],
    [{ rowAxis: () => 2 }, [2, 3, 200], true],
    [{ rowAxis: () => 1 }, [2, 3, 200], false],
  ]) {
    const editDerive = ({ derive: { splitRank: _, ...derive } }) => ({ derive: { ...derive, ...derived } });
    await withEditedNeg(editDerive, async () => {
      const device = await createLimitedDevice({ maxStorageBufferBindingSize: 1024 });
      const kernel = await getKernel("ai.onnx.Neg", { device });
      const call = () => kernel({ x: { ...x, shape } });
      if (canSplit)
        assertEqual(
          (await call()).y.data,
          x.data.map((value) => -value),
        );
      else await assertRejects(call, "over the limit of 1024");
    });
  }
}
