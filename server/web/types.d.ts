// What the gate's API gives.

type Tone = "good" | "bad" | "warn" | "accent" | "other" | "";
type Child = Node | string | false | null | undefined;

interface Sample {
  at: number;
  accepted: number;
  refused: number;
  door: number;
  lag: number;
  median: number | null;
  p99: number | null;
}

interface LaneHealth {
  topic: string;
  problem: string | null;
  held: Record<string, string>;
  lag_seconds: number;
}

interface RouteHealth extends LaneHealth {
  route: string;
  ready: boolean;
  observes: boolean;
  replays?: LaneHealth;
}

type Facet = "reason" | "rule" | "contract" | "agent";

interface Overview {
  route: string;
  embedded: boolean;
  health: {
    gate: string;
    contracts: { hash: string; problem: string | null };
    registry_problem: string | null;
    routes: RouteHealth[];
  };
  samples: Sample[];
  letters: { open: number; facets: Record<Facet, [string, number][]> } | null;
  letters_problem: string | null;
}

interface Violation {
  code: string;
  path: string;
  rule?: string;
  message: string;
}

interface Letter {
  origin: string;
  state: "open" | "superseded" | "replayed" | "discarded";
  superseded_by?: string;
  closed?: { who: string; at: string; why?: string };
  reason: string | null;
  partition: number;
  offset: number;
  contract?: string | null;
  version?: number | null;
  staged_at?: string;
  first_origin?: string;
  replays?: number;
  mended_by?: string[];
  violations?: Violation[];
  agent: string | null;
  run_id: string | null;
  key?: string | null;
  key_base64?: string;
  headers: { name?: string; name_base64?: string; value?: string | null; value_base64?: string }[];
  hex?: string;
  undecoded?: string;
  lines?: { text: string; violations: Violation[] }[];
}

interface Replayed {
  replayed: number;
  left: number;
  /** The letters that a dry run would send. The page only hands it back. */
  counted: object;
  events: {
    result: "replayed" | "would_replay" | "left";
    origin: string;
    why?: string;
    diff?: { path: string; before?: string; after?: string }[];
    violations?: Violation[];
  }[];
}

interface Contract {
  name: string;
  version: number;
  retired: boolean;
  stamped: boolean;
  reply: string | null;
  doc: string | null;
  records: { accepted: number; refused: number };
  rules: { record: string; name: string; check: string; message: string; mode: "enforce" | "warn" }[];
}

interface Hit {
  place: "gate" | "door" | "warning";
  contract: string;
  code: string;
  rule: string;
}

interface Run {
  run_id: string;
  attempt: number;
  agent: string;
  ending: string;
  reason: string;
  started_at: string;
  ended_at: string | null;
  host: string | null;
}

interface Answers {
  overview: Overview;
  letters: { letters: Letter[]; next: string[] | null; times: Record<string, string | null>; ends: string[] };
  letter: Letter;
  contracts: { contracts: Contract[]; hits: [Hit, number][] };
  runs: { counts: Record<string, number>; total: number; runs: Run[] };
  replay: Replayed;
  discard: { discarded: number; counted?: object };
}

/** A page while it is shown. */
interface View {
  element: HTMLElement;
  /** Called every second, with all samples so far. */
  update?(overview: Overview): void;
  /** Follows a change of the address itself. False asks to be built anew. */
  follow?(): boolean;
  keys?: Record<string, () => void>;
}
