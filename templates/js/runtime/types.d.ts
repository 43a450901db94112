// The runtime's internal types. The public ones are in ../api.d.ts.
import type { BufferTensor, DType, HostResult, Shape, TensorData } from "../api.js";

export type * from "../api.js";

export type Attrs = Record<string, string | number>;
export type Shapes = Record<string, Shape>;

/** The properties of a device that a plan depends on. */
export interface Target {
  limits: Record<string, number>;
  features: ReadonlySet<string>;
}

/** A value from a caller, before validation. */
// biome-ignore lint/suspicious/noExplicitAny: callers may pass anything
export type Unchecked = any;

/** A plan's expression, compiled to a function of the names in scope. */
export type Expression = (scope: Unchecked) => Unchecked;
export type Field = { type: "u32" | "i32" | "f32"; value: Expression };

export interface Pass {
  shader: string;
  /** A port's name, or the fields of a uniform block. */
  bindings: (string | Field[])[];
  dispatch: Expression[];
}

export interface Variant {
  dtype: DType;
  /** The values of the string attributes that it implements. */
  choices: Attrs;
  /** WebGPU features, all of which the device must have. */
  features?: string[];
  /** Guards, all of which must be true. They see the op's derived values, but not the variant's. */
  when?: Expression[];
  derive: Record<string, Expression>;
  /** The shapes, in words, of buffers that only the passes use. */
  scratch?: Record<string, Expression>;
  passes: Pass[];
}

export interface Attribute {
  default?: string | number;
  values?: (string | number)[];
  type?: "int";
}

/** The default export of a bundle's kernel.js. */
export interface Definition {
  id: string;
  version: number;
  dtypes: DType[];
  /** Only the keys are used. */
  inputs: Record<string, unknown>;
  /** For each optional port, the input or the scratch buffer that is bound when a call omits it. */
  standIns?: Record<string, string>;
  /** The outputs whose dtype differs from the inputs'. */
  outputDtypes?: Record<string, DType>;
  /** Each output's shape. */
  outputs: Record<string, Expression>;
  attributes: Record<string, Attribute>;
  /** The hint arguments. Only the keys are used. */
  args?: Record<string, unknown>;
  derive: Record<string, Expression>;
  /** In order of preference. */
  variants: Variant[];
  shaders: Record<string, string>;
  /** The dtypes whose shaders are still to be loaded. */
  lazy?: Partial<Record<DType, () => Promise<{ default: Record<string, string> }>>>;
}

export interface Resolved {
  shapes: Shapes;
  dispatches: { pass: Pass; bindings: Binding[]; grid: number[] }[];
}

/** A port's name, a uniform block, or a scratch buffer's name and byte length. */
export type Binding = string | ArrayBuffer | [string, number];

/** A validated tensor: `data` on the host, `buffer` on the device, or neither for an output to be allocated. */
export interface Operand {
  dtype: DType;
  shape: Shape;
  data?: TensorData;
  buffer?: GPUBuffer;
  byteOffset?: number;
  /** Its capacity in `buffer`. */
  byteLength?: number;
  /** The caller's object, if it is a GPU tensor. */
  tensor?: BufferTensor;
}

export interface Call {
  dtype: DType;
  attrs: Attrs;
  /** The dtype of each output that is required or requested. */
  outputs: Record<string, DType>;
  /** Of the inputs, and of the outputs for which the caller passed one. */
  shapes: Shapes;
  /** The inputs, and the outputs that the caller named. */
  operands: Record<string, Operand>;
  output?: "cpu" | "gpu";
  /** The first of the caller's arrays that receives a result. */
  outputArray?: TensorData;
  /** The cache entry that the call fills, if it needs no validation by the device. */
  replay?: Replay | false;
}

/** A transfer of a tensor to the host. */
export interface Readback {
  /** The output or option, for error messages. */
  name: string;
  /** `finishReadbacks` fills its array, which it allocates if the caller passed none. */
  result: HostResult;
  /** `mapError` resolves when the map completes, to undefined on success. */
  parts: { staging: GPUBuffer; offset: number; byteLength: number; mapError: Promise<unknown> }[];
}

export interface BufferState {
  context: Context;
  buffer: GPUBuffer;
  size: number;
  usage: number;
  /** Whether the runtime allocated it. */
  isOwned: boolean;
  canPool: boolean;
  /** Whether it is destroyed or in the pool. */
  isReleased: boolean;
  /** Incremented when its owner changes. A tensor, and every copy of that object, stores its version. */
  version: number;
  /** The device's validation of the prepared call that writes it. */
  pendingValidation?: Promise<void>;
  /** While shaders load: the last operation that waits to use it. */
  pendingOperation?: Promise<unknown>;
}

export interface Pipeline {
  pipeline: GPUComputePipeline;
  layout: GPUBindGroupLayout;
}

export interface Step extends Pipeline {
  bindings: (string | GPUBufferBinding)[];
  grid: number[];
}

/** A node of a trie whose keys are weak: first a launch or an op, and then a call's buffers in order. */
export interface CacheNode extends WeakMap<WeakKey, CacheNode> {
  /** The byte offsets for which `groups` were created. */
  offsets?: string;
  groups?: GPUBindGroup[];
  replay?: Replay;
}

/** The cache entry of a call that can be repeated without checks. */
export interface Replay {
  /** The keys and values of the call's arguments, except for buffers. */
  signature: unknown[];
  /** Set once such a call has passed its checks. `node` has its bind groups, by the buffers of allocated outputs. */
  call?: { launch: Launch; outputs: Call["outputs"]; canBatch: boolean; node?: CacheNode };
}

export interface Launch {
  shapes: Shapes;
  steps: Step[];
  uniforms: GPUBuffer;
}

/** The GPU objects of one op on one device, or of one prepared call, which uses the op's pipelines. */
export interface LaunchCache {
  /** By shader file. */
  pipelines: Map<string, Pipeline>;
  launches: Map<string, Launch>;
  uniforms: GPUBuffer[];
  /** The first free byte of the last uniform buffer. */
  offset: number;
  /** By size and name. Dispatches execute in order, so all calls can share them. */
  scratch: Record<string, GPUBuffer>;
}

export interface Context extends Target {
  device: GPUDevice;
  /** Why the device was lost. */
  lost?: string;
  ops: Map<Definition, LaunchCache>;
  /** Idle buffers, from the least to the most recently released. */
  pool: BufferState[];
  /** Their total, in bytes. */
  poolSize: number;
  /** The buffers through which large inputs are uploaded. One is free when it is mapped. */
  stagingBuffers: GPUBuffer[];
  /** The buffers and pipelines that the device has used without error. */
  validated: WeakSet<object>;
  groups: CacheNode;
  groupCount: number;
  /** The calls that are encoded but not yet submitted. */
  batch?: { encoder: GPUCommandEncoder; pass: GPUComputePassEncoder; callCount: number };
  /** The asynchronous operations in progress. */
  operations: Set<Promise<unknown>>;
  /** During a call: whether error scopes are open, and the resources that it uses and that are not validated. */
  errorScope?: { isOpen: boolean; resources: object[] };
}

export interface Shared {
  contexts: WeakMap<GPUDevice, Context>;
  /** The same contexts, in a collection that can be iterated. */
  references: Set<WeakRef<Context>>;
  /** The request for the default device, and its context once that has resolved. */
  request?: Promise<Context>;
  context?: Context;
  /** The latest write to a caller's array from any device. */
  pendingWrites?: Promise<unknown>;
}
