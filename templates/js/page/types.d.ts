import type { DType, download, Kernel, KernelOptions, upload } from "../api.js";

export type { DType } from "../api.js";

type Attrs = Record<string, string | number>;
export type AnyKernel = Kernel<string, Attrs, string>;

/** index.js. */
export interface Api {
  getKernel(id: string, options: KernelOptions): Promise<AnyKernel>;
  upload: typeof upload;
  download: typeof download;
}

/** An op's kernel, on a dedicated device. */
export interface Session extends Api {
  device: GPUDevice;
  kernel: AnyKernel;
  /** The shader modules that the device has dispatched since this was last cleared. */
  dispatchedModules: Set<GPUShaderModule>;
}

export interface Op {
  id: string;
  summary: string;
  dtypes: DType[];
  /** Whether its formula has round_to_T, whose result depends on the dtype. */
  hasIntermediateRounding: boolean;
  /** Repeating these along a new first axis repeats the outputs. None if the op reduces rows. */
  stackedInputs: string[];
  /** The outputs that are float32 whatever the inputs are. */
  float32Outputs: string[];
  broadcastInputs: string[];
  /** Small calls on random inputs that, if run in every dtype, dispatch every shader. */
  reachingCases: Case[];
}

export type Recorder = (pass: GPUComputePassEncoder) => void;

/** The copy shader at one workgroup size. */
export interface Copy {
  size: number;
  code: string;
}

/** What the build writes into index.html. */
export interface Site {
  version: string;
  ops: Op[];
  copies: Copy[];
}

/** A tensor of test.json, which has `data`, or of bench.json, whose inputs have a `seed`. */
export interface Port {
  dtype: DType;
  shape: number[];
  data?: { values: (number | string)[] };
  seed?: number;
  scale?: number;
  tolerance?: number;
  relTolerance?: number;
}

export interface Case {
  name: string;
  attrs?: Attrs;
  inputs: Record<string, Port>;
  outputs: Record<string, Port>;
  /** Of a reaching case: the shape that its inputs broadcast to. */
  fullShape?: number[];
  preset?: string;
  bench?: { metrics: { value: number }[] };
}

/** A case that was run. */
export interface Run {
  testCase: Case;
  dtype: DType;
  /** The files that it dispatched, or the one that does not compile. */
  shaders: string[];
  outputs: Record<string, number[]>;
  error?: string;
}

export type Status = "passed" | "failed" | "not loaded" | "partly checked" | "not checked" | "not run";

/** Why a run did not pass. */
export interface Finding {
  run: Run;
  status: Status;
  detail: string;
}

/** The combined results of an op's runs. */
export interface Coverage {
  findings: Finding[];
  executedShaders: Set<string>;
  /** Those that passed pinned cases. */
  pinnedShaders: Set<string>;
  /** Those that agreed with another shader on the same inputs. */
  confirmedShaders: Set<string>;
  /** Those in which a shader passed pinned cases. */
  pinnedDtypes: Set<DType>;
}

/** A dtype has one for each problem, and one for the shaders that passed. */
export interface Outcome {
  dtype: DType;
  status: Status;
  /** What it passed, or why it did not. */
  detail: string;
}

/** In GB/s. */
export interface Throughput {
  name: string;
  kernel: number;
  copy: number;
}

/** One press of Run benchmark. */
export interface Benchmark {
  number: number;
  dtype: DType;
  size: string;
  signal: AbortSignal;
}

export interface Timing {
  benchmark: Benchmark;
  /** A string is the reason why there is none. */
  throughput: Throughput | string;
}

export interface Result {
  op: Op;
  outcomes?: Outcome[];
  timings: Timing[];
}
