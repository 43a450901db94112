// Passes the relay's requests to one worker for each module, and shows progress. No module runs in the page.
/** @import { Request } from "./types.js" */
import { getAdapterName, getBrowserName } from "./environment.js";
import { decodeMessage, encodeMessage, formatError } from "./messages.js";

const CONFLICT = 409;

/** @type {Map<number, { worker: Worker, opId: string, row: HTMLElement, callCount: number }>} By channel. */
const modules = new Map();

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {HTMLElement} element
 * @param {string} text
 * @param {boolean} [passed]
 */
function showText(element, text, passed) {
  element.textContent = text;
  element.className = passed === undefined ? "" : passed ? "passed" : "failed";
}

/**
 * @param {string} opId
 * @param {string[]} shaders
 */
function showUnsupportedShaders(opId, shaders) {
  for (const shader of shaders) {
    const row = getElement("unsupported").appendChild(document.createElement("li"));
    showText(row, `${opId}: ${shader}: not run, since the device lacks a feature that it needs`);
  }
}

/**
 * @param {string} path
 * @param {BodyInit} [body]
 */
const postToRelay = (path, body) => fetch(path, { method: "POST", body });

/**
 * The relay detects a lost response, and the polling loop a lost connection.
 * @param {number} channel
 * @param {ArrayBuffer} [message]
 */
const sendResponse = (channel, message = encodeMessage({})) =>
  postToRelay(`response/${channel}`, new Blob([message])).catch(String);

/**
 * @param {number} channel
 * @param {string} opId
 * @param {string} adapterName
 */
function startWorker(channel, opId, adapterName) {
  const worker = new Worker("worker.js", { type: "module", name: adapterName });
  worker.onmessage = ({ data }) => {
    if (Array.isArray(data?.unsupportedShaders)) showUnsupportedShaders(opId, data.unsupportedShaders);
    else sendResponse(channel, data);
  };
  worker.onerror = ({ message }) =>
    sendResponse(
      channel,
      encodeMessage({ browser_error: `its worker failed: ${message ?? "it did not load"}` }),
    );
  const row = getElement("modules").appendChild(document.createElement("li"));
  modules.set(channel, { worker, opId, row, callCount: 0 });
}

/**
 * @param {Request} request
 * @param {ArrayBuffer} message
 */
function forwardRequest(request, message) {
  const module = modules.get(request.channel);
  if (!module) return;
  if (request.type === "close") {
    module.worker.terminate();
    showText(module.row, `${module.opId}: ${request.passed ? "passed" : "failed"}`, request.passed);
    sendResponse(request.channel);
    return;
  }
  if (request.type === "run") module.callCount += request.calls.length;
  showText(module.row, `${module.opId}: running, ${module.callCount} calls`);
  module.worker.postMessage(message, [message]);
}

/** @param {string} adapterName */
async function pollRequests(adapterName) {
  for (;;) {
    const reply = await postToRelay("poll");
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    const message = await reply.arrayBuffer();
    if (!message.byteLength) continue;
    const { request } = decodeMessage(message);
    if (request.type === "finish") {
      await sendResponse(request.channel);
      return { text: `${request.summary} The terminal has the details.`, passed: request.passed };
    }
    if (request.type === "open") startWorker(request.channel, request.opId, adapterName);
    forwardRequest(request, message);
  }
}

async function runSession() {
  const browser = getBrowserName();
  let adapter;
  try {
    adapter = await getAdapterName();
  } catch (cause) {
    const error = formatError(cause);
    await postToRelay("connect", JSON.stringify({ browser, error }));
    return { text: `${error} The command is still waiting, so you can open this URL again.`, passed: false };
  }
  showText(getElement("environment"), `${browser}, on ${adapter}`);
  if ((await postToRelay("connect", JSON.stringify({ browser, adapter }))).status === CONFLICT) {
    return { text: "Another tab has already used this URL. Run the command for a new one.", passed: false };
  }
  addEventListener("pagehide", () => navigator.sendBeacon("disconnect"));
  showText(getElement("status"), "Running. Keep this tab open.");
  return await pollRequests(adapter);
}

const { text, passed } = await runSession().catch((error) => ({
  text: `The command stopped before it finished; see the terminal. (${formatError(error)})`,
  passed: false,
}));
for (const { worker, opId, row } of modules.values()) {
  worker.terminate();
  if (!row.className) showText(row, `${opId}: not finished`);
}
showText(getElement("status"), text, passed);
