// Functions that the Python tests call in a page.

/** Every error and warning that the browser's compiler has for these shaders. */
export async function compileAll(urls) {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const messages = [];
  for (const url of urls) {
    const module = device.createShaderModule({ code: await (await fetch(url)).text() });
    for (const { message } of (await module.getCompilationInfo()).messages)
      messages.push(`${url}: ${message}`);
    await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
  }
  return messages;
}
