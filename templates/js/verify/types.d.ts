import type { DType, HostResult, Shape, Tensor } from "../api.js";

type Attrs = Record<string, string | number>;

export interface OpenRequest {
  type: "open";
  channel: number;
  opId: string;
  version: number;
  attrs: Attrs;
  precompiledDtypes: DType[];
  useDefaultLimits: boolean;
  /** With `useDefaultLimits`, the optional features that the device may have. By default, none. */
  allowedFeatures?: string[];
  probeLimits: Record<string, number>;
  sentinelByte: number;
}

export interface OutputDescription {
  name: string;
  dtype: DType;
  shape: Shape;
  /** For a probe, this includes the guard bytes after the tensor. */
  byteLength: number;
}

export interface Call {
  description: string;
  dtype: DType;
  attrs: Attrs;
  /** Each offset is in the request's payload. */
  inputs: { name: string; shape: Shape; offset: number; byteLength: number }[];
  outputs: OutputDescription[];
  optionalOutputs: string[];
  isProbe: boolean;
}

export type Request =
  | OpenRequest
  | { type: "run"; channel: number; calls: Call[] }
  | { type: "close"; channel: number; passed: boolean }
  | { type: "finish"; channel: number; passed: boolean; summary: string };

/** The shader module's label, and the workgroup counts. */
export type Dispatch = [label: string, x: number, y: number, z: number];

export interface AnyKernel {
  (inputs: Record<string, Tensor>, options: object): Promise<Record<string, HostResult>>;
  device: GPUDevice;
  compile(options: { dtype: DType; attrs: Attrs }): Promise<void>;
}

export type Api = typeof import("../api.js") & {
  getKernel(id: string, options: object): Promise<AnyKernel>;
};

export interface LoadedModule {
  api: Api;
  kernel: AnyKernel;
  /** On the same device, but with `probeLimits`. */
  probeKernel: AnyKernel;
  sentinelByte: number;
}
