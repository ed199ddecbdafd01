import { RetryLater, stageListener } from "./stage.js";

let hasWaited = false;

export const listener = stageListener("research_request", async (drop, out) => {
  const { question } = drop.body;
  if (question === "later" && !hasWaited) {
    hasWaited = true;
    throw new RetryLater(0.01);
  }
  const confidence = question === "mended" && !out.violations[0]?.fields?.includes("/payload/confidence") ? 90 : 0.9;
  const label = `${question} by ${drop.stamp.agent}, attempt ${out.attempt}`;
  out.publish("step_drop", { document_id: "d", payload: { kind: "classify", label, confidence } });
  if (question === "throws") throw new Error("no answer");
});
