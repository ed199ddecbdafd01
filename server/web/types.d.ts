// What the gate's API gives.

type Tone = "good" | "bad" | "warn" | "accent" | "other" | "";
type Child = Node | string | false | null | undefined;

interface Sample {
  at: number;
  accepted: number;
  refused: number;
  door: number;
  lag: number | null;
  is_held: boolean;
  median: number | null;
  p99: number | null;
}

/** One curve of a chart. A latency is null in a second without commits, and a level where it is not known. */
interface Series {
  key: Exclude<keyof Sample, "at" | "is_held">;
  name: string;
  tone: Tone;
  kind: "rate" | "level" | "latency";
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

type Facet = "reason" | "rule" | "contract" | "agent" | "stage";

/** It is empty until they have been counted. */
interface Refusals {
  total?: number;
  facets?: Record<Facet, { named: [string, number][]; without: number; uncounted: number; more_names: number }>;
  problem?: string | null;
}

interface Overview {
  /** Null if the gate has no route of the name that was asked for. */
  route: string | null;
  embedded: boolean;
  health: {
    gate: string;
    contracts: { hash: string; problem: string | null };
    registry_problem: string | null;
    routes: RouteHealth[];
  };
  samples: Sample[];
  letters?: Refusals;
  doors?: Refusals;
}

interface Violation {
  code: string;
  path: string;
  rule?: string | null;
  fields?: string[];
  message: string;
}

interface Line {
  text: string;
  violations: Violation[];
}

interface Closing {
  action: string;
  who: string;
  at: string;
  why?: string;
  fix?: string;
  as?: string;
}

interface Difference {
  path: string;
  before: string | null;
  after: string | null;
}

interface Letter {
  origin: string;
  state: "open" | "superseded" | "replayed" | "discarded";
  superseded_by?: string;
  closed?: Closing;
  stage?: { name: string; attempts: number };
  error?: string;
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
  undecoded?: string | null;
  lines?: Line[] | null;
  /** For each violation: the text of its rule. */
  checks?: (string | null)[];
}

interface Replayed {
  replayed: number;
  left: number;
  /** The letters that a dry run would send. The page only hands it back. */
  counted: object;
  is_stopped: boolean;
  events: {
    result: "replayed" | "would_replay" | "left";
    origin: string;
    why?: string;
    diff?: Difference[];
    violations?: Violation[];
  }[];
}

/** The letters that an action is for. */
interface LetterSelection {
  query: URLSearchParams;
  name: string;
  /** Their number, if they were picked. */
  size?: number;
  /** The letter, if it is the open one. */
  letter?: Letter;
}

/** What an action has done. */
interface Outcome {
  text: string;
  tone: Tone;
  undo?: () => void;
}

interface CountsState {
  has_letters: boolean;
  observes: boolean;
  problems: string[];
}

interface ContractRow {
  name: string | null;
  doc: string | null;
  versions: [version: number, isRetired: boolean][];
  letters: number;
  door_refusals: number;
  warnings: number;
  accepted: number;
  refused: number;
}

interface RecordOutline {
  name: string;
  doc: string | null;
  fields: { name: string; type: string; doc: string | null; default: string | null; constraints: string[]; sensitive: boolean }[];
}

interface ContractVersion {
  name: string;
  version: number;
  retired: boolean;
  stamped: boolean;
  reply: string | null;
  versions: { version: number; retired: boolean; letters: number }[];
  records: RecordOutline[];
  checks: {
    code: string | null;
    rule: string | null;
    stated: { check: string; message: string; mode: "enforce" | "warn" } | null;
    record: string | null;
    shares_name: boolean;
    letters: number;
    door_refusals: number;
    at_this_gate: number;
  }[];
  changes: {
    since: number;
    changes: { place: string; before: string | null; after: string | null }[];
    breaks: { direction: "backward" | "forward"; path: string; message: string }[];
  } | null;
  blank: string | null;
  counts: CountsState;
}

type Alert = "stuck" | "failing" | "held" | "over_budget" | "flooding" | "mostly_refused" | "behind";

interface ProducerEdge {
  route: string;
  agent: string | null;
  contract: string | null;
  rate: number;
  refused_rate: number;
  letters: number;
  door_refusals: number;
  lag: number;
  oldest_seconds: number | null;
  alert: Alert | null;
}

interface ConsumerEdge {
  route: string;
  name: string;
  contract: string;
  kind: "stage" | "reader";
  state: string;
  members: number;
  problem: string | null;
  rate: number | null;
  letters: number;
  lag: number | null;
  oldest_seconds: number | null;
  alert: Alert | null;
}

interface TraceNode {
  kind: "drop" | "refused" | "set_aside" | "event";
  id: string;
  parent: string | null;
  level: number;
  matches: boolean;
  at: string;
  route: string;
  contract: string | null;
  agent: string | null;
  run_id: string | null;
  replays: number;
  stage?: string;
  violation?: Violation;
  closed?: Closing;
  /** An event's record. */
  record?: { ending?: string; contract?: string; violations?: Violation[] };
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
  fleet: {
    producers: ProducerEdge[];
    consumers: ConsumerEdge[];
    left_out: number;
    problems: string[];
    is_counting: boolean;
    is_estimated: boolean;
    /** Null until everything has been read once. */
    age_seconds: number | null;
  };
  /** The page only hands the cursors back. */
  letters: { letters: Letter[]; next: object | null; times: Record<string, string | null>; ends: object };
  letter: Letter;
  fix: { diff: Difference[] | null };
  trace: { nodes: TraceNode[]; is_cut: boolean };
  contracts: { rows: ContractRow[]; total: number; counts: CountsState };
  contract: ContractVersion;
  check: { violations: Violation[]; warnings: Violation[] };
  runs: { counts: Record<string, number>; total: number; runs: Run[]; problems: string[] };
  replay: Replayed;
  discard: { discarded: number; counted?: object };
  reopen: { reopened: number };
  progress: { topic: string; share: number };
  stop: object;
}

interface Page {
  /** Its path. */
  page: string;
  title: string;
  build: (signal: AbortSignal) => View;
  coversAllRoutes?: boolean;
}

/** A page while it is shown. */
interface View {
  element: HTMLElement;
  /** Called every second, with all samples so far. */
  update?(overview: Overview): void;
  /** Called in its place while the gate does not answer. */
  disconnect?(): void;
  /** Follows a change of the address itself. False asks to be built anew. */
  follow?(): boolean;
  keys?: Record<string, () => void>;
}
