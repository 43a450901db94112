// Makes a browser detect that the GPU has finished. Without a new command, Chromium checks after 2 ms. Without a
// submit, Firefox checks every 100 ms.
import { getState } from "./buffers.js";

const isFirefox = /Firefox/.test(globalThis.navigator?.userAgent);
// Polls by round trip, before those by timer.
const maxPollCount = 8;

/**
 * Poll while the map of `buffer` is pending, until the browser's own timer is as frequent.
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 */
export async function pollDevice(device, buffer) {
  const state = getState(buffer);
  const { version } = state;
  const startTime = performance.now();
  for (let index = 0; state.version === version && buffer.mapState === "pending"; index++) {
    // A submit slows Chromium's small calls, which finish within the round trips.
    if (isFirefox || index > maxPollCount) device.queue.submit([]);
    if (index < maxPollCount) {
      // An empty error scope waits for the GPU process, which responds sooner than a timer.
      device.pushErrorScope("validation");
      await device.popErrorScope().catch(String);
    } else {
      // An eighth of the elapsed milliseconds, so a long wait takes few polls. Firefox's own period is 100.
      const timeout = Math.ceil((performance.now() - startTime) / 8) || 1;
      if (timeout > 100) return;
      await new Promise((resolve) => setTimeout(resolve, timeout));
    }
  }
}
