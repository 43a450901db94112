// The wire format: a little-endian u32 length, a JSON header of that length, and the tensors' bytes.
/** @import { Request } from "./types.js" */

const LENGTH_BYTES = 4;
const MAX_ERROR_LENGTH = 1000;

/**
 * @param {object} header
 * @param {Uint8Array[]} [payloads]
 */
export function encodeMessage(header, payloads = []) {
  const parts = [new TextEncoder().encode(JSON.stringify(header)), ...payloads];
  const message = new Uint8Array(parts.reduce((total, part) => total + part.length, LENGTH_BYTES));
  new DataView(message.buffer).setUint32(0, parts[0].length, true);
  let offset = LENGTH_BYTES;
  for (const part of parts) {
    message.set(part, offset);
    offset += part.length;
  }
  return message.buffer;
}

/**
 * @param {ArrayBuffer} message
 * @returns {{ request: Request, payload: Uint8Array<ArrayBuffer> }}
 */
export function decodeMessage(message) {
  const headerLength = new DataView(message).getUint32(0, true);
  const header = new TextDecoder().decode(new Uint8Array(message, LENGTH_BYTES, headerLength));
  return { request: JSON.parse(header), payload: new Uint8Array(message, LENGTH_BYTES + headerLength) };
}

/**
 * A compiler's error quotes the shader, so it is truncated.
 * @param {unknown} error
 */
export function formatError(error) {
  const text = error instanceof Error && error.name === "Error" ? error.message : String(error);
  return text.replace(/\s+/g, " ").slice(0, MAX_ERROR_LENGTH).toWellFormed();
}
