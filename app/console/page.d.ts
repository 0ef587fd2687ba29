// What the routes of app/console give. Times that are numbers count milliseconds since 1970.

interface About { live: boolean; directories: string[]; evasions: string[] }
interface Extent { records: number; unreadable_lines: number; first: number | null; last: number | null }
interface Tokens { in: number; out: number; cached: number; cache_write: number }
interface Totals {
  allowed: number; denied: number; evasions: number; bytes_out: number; bytes_in: number; tokens: Tokens;
}
interface Bucket extends Totals { start: number }
interface Destination extends Totals { host: string }
interface Traffic { totals: Totals; timeline: Bucket[]; destinations: Destination[] }
interface Span { since: number; until: number; width: number }

// A line of the log, with the first and the last line of its flow.
interface Row { line: string; first?: string; last?: string }
interface RowPage { rows: Row[]; next: string }
// A record with each value as text, since a log may be forged.
type Fields = Record<string, string | undefined>;

interface Question {
  id: string; session: string; session_id: string; host: string; port: number;
  method: string; path: string; rule: string; ask_rule: string; expires: string;
  actions: string; stated_reason: string; key: string | null;
  program: string | null; siblings: string | null; takes_read_only: boolean;
}

interface LoggedSession extends Totals {
  id: string; name: string; started: number; ended: number | null; live: boolean;
  labels: Record<string, string>; details: Record<string, string>;
}
interface LiveSessions { sessions: { id: string; state: string }[]; failures: string[] }
interface SourcedRule { rule: string; source: string }
interface Policy {
  number: number; unlisted: string; no_approver: string; on_evasion: string | null;
  allow: SourcedRule[]; ask: SourcedRule[]; deny: SourcedRule[]; saved_answers: SourcedRule[];
  credentials: string[];
  budget: Record<"upload" | "upload_per_host" | "requests_per_minute" | "connections" | "tokens",
    number | null> | null;
}
interface Usage { upload_bytes: number; requests_in_last_minute: number; connections: number; tokens: number }
interface LiveSession { policy: Policy; usage: Usage }

interface Fault { kind: string; stream: string; file: string; line: number; seq: number; message: string }
interface VerifiedStream {
  stream: string; state: string; files: number; first_seq: number; records: number;
  unsigned_records: number; torn: boolean;
}
interface Verification {
  streams: VerifiedStream[]; faults: Fault[]; streams_removed: number; records: number;
  states: Record<string, number | undefined>;
}
interface Chain {
  running: boolean; done: number; total: number; checked: number | null;
  error?: string; result?: Verification;
}

type Child = Node | string | false | null | undefined;
// `signal` is aborted when the user leaves the view.
interface Visit { about: About; params: URLSearchParams; signal: AbortSignal }
