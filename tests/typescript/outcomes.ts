import type { StepDrop } from "./contracts.js";
import { Door, DoorError } from "./door.js";

const door = new Door({ url: "URL/", agent: "a & b" });
const show = (...said: unknown[]) => console.log(JSON.stringify(said));
const segment = (end: number | bigint): StepDrop => ({
  document_id: "d",
  payload: { kind: "segment", segmentation: [{ start: 1, end, label: "l", text: "t" }] },
});

const first = await door.publish("step_drop", segment(2n ** 63n - 1n));
show(first.outcome, first.retry_safe);
if (first.outcome === "accepted") {
  const refused = await door.publish("step_drop", segment(0));
  show(refused.outcome, refused.retry_safe, refused.outcome === "refused" && refused.violations[0]?.path);

  const hasty = await door.publish("step_drop", segment(2), { idempotencyKey: "k", waitMs: 0 });
  const later = await door.wait(hasty);
  const retry = await door.publish("step_drop", segment(2), { idempotencyKey: "k" });
  show("waited again", later.outcome, retry.drop_id === later.drop_id && retry.outcome === "accepted" && retry.duplicate ? "same id" : "another id");

  const cancelled = await door.publish("step_drop", segment(2), { signal: AbortSignal.abort() });
  show(cancelled.outcome, cancelled.retry_safe);

  const showError = (error: DoorError) => show(error.name, error.status);
  await door.publish("step_drop", segment(2), { route: "nowhere" }).catch(showError);
  await new Door({ url: "URL/elsewhere", agent: "a" }).publish("step_drop", segment(2)).catch(showError);
}
