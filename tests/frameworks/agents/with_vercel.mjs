// The Vercel AI SDK, with its own telemetry. Node looks for packages beside a program, so the test
// runs a copy of this one from the frameworks' environment.
import { createOpenAI } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { MODEL_URL, REQUESTS, LOCKED_HOLDS, OTEL_SERVICE_NAME, STREAMS } = process.env;
const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": OTEL_SERVICE_NAME }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ timeoutMillis: 60000 }))],
});
provider.register();

const cancel_hold = tool({
  description: "Cancel a hold on a book.",
  inputSchema: z.object({ hold: z.string() }),
  execute: async ({ hold }) => {
    if (JSON.parse(LOCKED_HOLDS).includes(hold)) {
      throw new Error(`Error: permission denied: hold ${hold} belongs to another branch`);
    }
    return `Hold ${hold} is cancelled.`;
  },
});

for (const prompt of JSON.parse(REQUESTS)) {
  const options = {
    model: createOpenAI({ baseURL: `${MODEL_URL}/v1` }).chat("asked-model"),
    system: "You look after a library's holds.",
    prompt,
    tools: { cancel_hold },
    stopWhen: stepCountIs(5),
    experimental_telemetry: { isEnabled: true },
  };
  await (STREAMS ? streamText(options).consumeStream() : generateText(options));
}
await provider.shutdown();
