import type { ResearchRequest, StepDropPayload } from "./contracts.js";
import { Door, type Outcome } from "./door.js";

const door = new Door({ url: "", agent: "a" });
const request: ResearchRequest = { question: "q", allowed_sources: [], as_of: "2026-01-31" };

await door.publish("research_request", request);
await door.publish("step_dorp", request); // Argument of type '"step_dorp"' is not assignable to parameter of type 'keyof Contracts'
await door.publish("step_drop", request); // missing the following properties from type 'StepDrop': document_id, payload
await door.publish("research_request", { ...request, run_id: "r" }); // 'run_id' does not exist in type 'ResearchRequest'
await door.publish("research_request", { ...request, allowed_sources: "s" }); // Type 'string' is not assignable to type 'readonly string[]'
export const carve: StepDropPayload = { kind: "carve", members: [] }; // Property 'family' is missing

export function forgetsUnknown(outcome: Outcome): string {
  switch (outcome.outcome) {
    case "accepted":
    case "pending":
      return outcome.origin;
    case "refused":
    case "unavailable":
    case "cancelled":
      return outcome.outcome;
    default:
      return outcome.outcome satisfies never; // Type '"unknown"' does not satisfy the expected type 'never'
  }
}
