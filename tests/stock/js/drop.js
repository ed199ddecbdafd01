export function drop() {
  const origin = { run_id: "run-1", agent: "stock", attempt: 1, document_id: null, baggage: {} };
  const stamp = { drop_id: crypto.randomUUID(), produced_at: Date.now(), ...origin };
  return { stamp, text: "A lease.", confidence: 0.9, sources: ["lease.pdf"] };
}
