// Names the browser and its WebGPU adapter.

// With a Vulkan driver that Chromium cannot use, requestAdapter never settles.
const ADAPTER_TIMEOUT_MS = 20_000;

/** Throws an error that says how to get an adapter. */
export async function getAdapterName() {
  if (!navigator.gpu) {
    throw new Error("WebGPU is missing or disabled. Use a current Chrome, Edge, Firefox or Safari.");
  }
  // The runtime requests its default device's adapter with the same option.
  /** @type {GPUAdapter | null} */
  const adapter = await Promise.race([
    navigator.gpu.requestAdapter({ powerPreference: "high-performance" }),
    new Promise((resolve) => setTimeout(resolve, ADAPTER_TIMEOUT_MS)),
  ]);
  if (!adapter) {
    throw new Error(
      "WebGPU has no adapter. Enable hardware acceleration and update the graphics driver; " +
        "on Linux, start Chrome with --enable-unsafe-webgpu or set dom.webgpu.enabled in Firefox.",
    );
  }
  const { vendor, architecture, description } = adapter.info ?? {};
  return description || [vendor, architecture].filter(Boolean).join(" ") || "an unnamed adapter";
}

export function getBrowserName() {
  /** @type {{ userAgent: string, userAgentData?: { brands: { brand: string, version: string }[] } }} */
  const { userAgent, userAgentData } = navigator;
  // The list has a deliberately invalid brand, and Chromium beside any more specific one.
  const brands = userAgentData?.brands.filter(({ brand }) => !/^\W*Not.A.Brand/.test(brand)) ?? [];
  const specific = brands.find(({ brand }) => brand !== "Chromium") ?? brands[0];
  if (specific) return `${specific.brand} ${specific.version}`;
  const match = /(Firefox|Chrome|Version)\/([\d.]+)/.exec(userAgent);
  return match ? `${match[1].replace("Version", "Safari")} ${match[2]}` : userAgent;
}
