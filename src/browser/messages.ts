// What the page and its worker say to each other.

/** The files that the person chose, by the name of their field. */
export interface Chosen {
  evidence: File[];
  keys: File[];
  trust: File[];
  disclosure: File[];
}

export type Reply =
  | { kind: 'progress'; fraction: number }
  | { kind: 'report'; headline: string; html: string; json: string }
  | { kind: 'problem'; message: string };
