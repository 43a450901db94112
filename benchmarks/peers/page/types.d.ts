// biome-ignore lint/suspicious/noExplicitAny: the libraries are imported by URL, which has no types
export type Untyped = any;

export type Values = Float32Array<ArrayBuffer> | Float16Array<ArrayBuffer>;
export type Input = { data: Values; shape: number[] };

/** One row of the benchmark. */
export interface Task {
  workload: string;
  op: string;
  dtype: "float32" | "float16";
  /** The output's. */
  shape: number[];
  inputs: Record<string, Input>;
  /** URLs of ONNX models: the workload once, and `graphLength` times over. */
  models: [string, string];
  graphLength: number;
}

/** One way to call a library. */
export interface Mode {
  /** Runs the workload `calls * repeats` times, and resolves when the GPU is done. */
  run(callCount: number): Promise<unknown>;
  /** Runs it once more, and returns the output. */
  result(): Promise<Values>;
  repeats?: number;
  close?(): unknown;
}

export interface Library {
  /** The factory of each mode, by name. */
  modes: Record<string, (task: Task) => Promise<Mode>>;
}
