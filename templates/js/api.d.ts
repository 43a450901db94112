export type DType = "float32" | "float16" | "bfloat16" | "float64";
export type Shape = readonly number[];

/** Float16Array, where the TypeScript library has it. */
type HalfArray = typeof globalThis extends { Float16Array: { prototype: infer Array } } ? Array : never;

/** float16 is a Float16Array or a Uint16Array of bits; bfloat16 is a Uint16Array with its dtype stated. */
export type TensorData = Float32Array | HalfArray | Uint16Array | Float64Array;

export interface HostTensor {
  data: TensorData;
  shape: Shape;
  dtype?: DType;
}

export interface HostResult<Data extends TensorData = TensorData> extends HostTensor {
  data: Data;
  shape: number[];
  dtype: DType;
}

/** A tensor in any GPUBuffer that has STORAGE usage. */
export interface BufferTensor {
  buffer: GPUBuffer;
  shape: Shape;
  dtype: DType;
  /** A multiple of the device's minStorageBufferOffsetAlignment. */
  byteOffset?: number;
  /** The most bytes that the tensor may take. By default, the rest of the buffer. */
  byteLength?: number;
}

/** A GPU tensor that the runtime describes. */
export interface BufferResult extends BufferTensor {
  shape: number[];
  /** This and `storageDtype` equal `dtype`, since every dtype here is stored as itself. */
  logicalDtype: DType;
  storageDtype: DType;
  byteOffset: number;
  byteLength: number;
}

/** A tensor in a buffer that the runtime allocated. */
export interface GpuTensor extends BufferResult {
  /** The number of elements. */
  size: number;
  destroyed: boolean;
  /** Returns the buffer to the pool. Calls that were already made are not affected. */
  destroy(): void;
}

export type Tensor = HostTensor | BufferTensor;

type NewTensor = { data?: undefined; shape?: Shape; dtype?: DType };

/** Where a result goes: the caller's array, the caller's buffer, or a new tensor of this shape. */
export type Destination = BufferTensor | { data?: TensorData; shape?: Shape; dtype?: DType };

/** A call with a Float32Array or a Float64Array among its inputs returns the same type. */
type IfGiven<Input, Data, Otherwise> = [Extract<Input, { data: Data }>] extends [never] ? Otherwise : Data;
type DataOf<Input> = IfGiven<Input, Float32Array, IfGiven<Input, Float64Array, TensorData>>;

type ResultOf<Given, Where, OnHost> = Given extends { data: infer Data extends TensorData }
  ? HostResult<Data>
  : Where extends "gpu"
    ? Given extends BufferTensor
      ? Given
      : GpuTensor
    : OnHost;

/** Optional numeric hints, which never change a result. */
type Args<Name extends string> = [Name] extends [never] ? Record<string, never> : { [Key in Name]?: number };

/** The same among the inputs. If the op is known only at run time, any input may be one. */
type InputArgs<Name extends string> = string extends Name ? unknown : { [Key in Name]?: number };
type InputOf<Value, Arg extends string> = string extends Arg ? Value | number : Value;

export interface PreparedCall<Input extends string, Attrs, Output extends string> {
  /** The results, with their current shapes. */
  readonly outputs: Record<Output, BufferResult>;
  /** Adds the dispatches to a pass, or to a new pass of an encoder. It submits and allocates nothing. */
  record(target: GPUComputePassEncoder | GPUCommandEncoder): void;
  /** Changes what later records do, within the same buffers. What is already recorded keeps its values. */
  update(changes: { shapes?: { [Name in Input | Output]?: Shape }; attrs?: Partial<Attrs> }): void;
  /** Frees what the call allocated. Submit what it recorded first. */
  destroy(): void;
}

/**
 * `Optional` inputs may be omitted, `Extra` outputs exist only if named, and `Wide` ones are float32. `Arg` names
 * the hint arguments.
 */
export interface Kernel<
  Input extends string,
  Attrs,
  Output extends string,
  Optional extends string = never,
  Extra extends string = never,
  Wide extends string = never,
  Arg extends string = never,
> {
  <
    Inputs extends Record<Input, InputOf<Tensor, Arg>> & {
      [Name in Optional]?: Tensor | null;
    } & InputArgs<Arg>,
    Given extends { [Name in Output | Extra]?: Destination } = Record<never, never>,
    Where extends "cpu" | "gpu" | undefined = undefined,
  >(
    inputs: Inputs & Record<Exclude<keyof Inputs, Input | Optional | Arg>, never>,
    options?: {
      attrs?: Attrs;
      args?: Args<Arg>;
      outputs?: Given & Record<Exclude<keyof Given, Output | Extra>, never>;
      /** "cpu", the default, reads results back, also from GPU tensors in `outputs`; "gpu" leaves them on the device. */
      output?: Where;
    },
  ): Promise<{
    [Name in Output | (Extra & keyof Given)]: ResultOf<
      Given[Name],
      Where,
      HostResult<[Name] extends [Wide] ? Float32Array : DataOf<Inputs[Input]>>
    >;
  }>;
  readonly opId: string;
  readonly device: GPUDevice;
  /** Compiles, without blocking the device, every shader that such a call may need; float64 only if named. */
  compile(options?: { dtype?: DType; attrs?: Partial<Attrs> }): Promise<void>;
  /** Checks and binds a call on GPU tensors once, to be recorded many times. For float64, `compile` first. */
  prepare<Named extends Output | Extra = Output>(
    inputs: Record<Input, InputOf<BufferTensor, Arg>> & {
      [Name in Optional]?: BufferTensor | null;
    } & InputArgs<Arg>,
    options?: { attrs?: Attrs; args?: Args<Arg>; outputs?: { [Name in Named]?: BufferTensor | NewTensor } },
  ): PreparedCall<Input | Optional, Attrs, Output | Named>;
}

export interface KernelOptions {
  /** The caller's own device, which is never destroyed. By default, one that all bundles share. */
  device?: GPUDevice;
  /** Must be the bundle's contract version. */
  version?: number;
  /** That version's branch, such as "v1"; or "main" or a commit hash, which select nothing here. */
  revision?: string;
  expectedOpId?: string;
  /** This and the next two are for @huggingface/kernels. Nothing is fetched here, so they do nothing. */
  token?: string;
  verifyHashes?: boolean;
  trustRemoteCode?: boolean;
}

/** Copies a tensor to the device. With a dtype, `data` may be raw bytes, as in a safetensors file. */
export function upload(
  tensor: { data: TensorData | Uint8Array | DataView | ArrayBufferLike; shape: Shape; dtype?: DType },
  options?: { device?: GPUDevice },
): GpuTensor;

/** Reads a tensor back, into a new array or the caller's. A buffer that no kernel has seen needs its device. */
export function download<Data extends TensorData = TensorData>(
  tensor: BufferTensor,
  options?: { into?: Data; device?: GPUDevice },
): Promise<HostResult<Data>>;

/** Frees every idle buffer and destroys the shared default device. The caller's devices stay alive. */
export function disposeSharedKernelRuntime(): Promise<void>;
