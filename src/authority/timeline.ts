import type { VerifiedEvent } from '../evidence/event.js';
import type { LimitReading, Statement } from '../evidence/statements.js';
import type { Trust } from '../evidence/trust.js';
import { sum } from '../policy/decimal.js';
import { limitUseText } from '../protocol/limits.js';
import { toLimitUse } from './limits.js';
import { readRecord, timeOf } from './record.js';

export interface TimelineEntry {
  /** Core's signed time. */
  at: string;
  eventId: string;
  eventType: string;
  /** Whether a trusted key vouches for the event. One without that gives no authority. */
  attested: boolean;
  /** One sentence. It can hold people's own words, so show it as text. */
  summary: string;
}

const PLAIN_EVENTS = new Map([
  ['decision_created', 'The request was recorded.'],
  ['human_approved', "An approval was noted in Core's review slot. By itself it gives no authority."],
  ['human_rejected', "A rejection was noted in Core's review slot."],
]);

export function timelineOf(events: readonly VerifiedEvent[], trust: Trust): TimelineEntry[] {
  const statements = new Map(
    readRecord(events, trust)?.statements.map(({ event, statement }) => [event.id, statement]),
  );
  return events.map((event) => {
    const statement = statements.get(event.id);
    return {
      at: new Date(timeOf(event)).toISOString(),
      eventId: event.id,
      eventType: event.type,
      attested: statement !== undefined,
      summary: statement
        ? sentenceOf(statement)
        : (PLAIN_EVENTS.get(event.type) ?? 'An event that no trusted key vouches for.'),
    };
  });
}

const EFFECTS = { allow: 'allowed it', block: 'blocked it', review: 'asked for review', external: 'asked its engine' };
const because = (reason: string | undefined): string => (reason ? `: ${reason}` : '.');

function limitText(reading: LimitReading, counted = false): string {
  const total = counted ? `, which made ${sum([reading.used, reading.amount])}` : '';
  return `limit ${reading.id}: ${limitUseText(toLimitUse(reading, 0, counted))}${total}.`;
}

function sentenceOf(statement: Statement): string {
  switch (statement.purpose) {
    case 'rule': {
      const { policy, verdict } = statement;
      return `Policy ${policy.id} version ${policy.version} ${EFFECTS[verdict.effect]}${because(verdict.reason)}`;
    }
    case 'over_limit':
      return `It needs approval to go over ${limitText(statement.limit)}`;
    case 'verdict':
      return `The external engine ${EFFECTS[statement.verdict.effect]}${because(statement.verdict.reason)}`;
    case 'approval':
      return `${statement.reviewer.id} approved${statement.overLimits ? ' it as over its limit' : ''}${statement.bulk ? ' in bulk' : ''}${because(statement.reason)}`;
    case 'close':
      return `Closed as ${statement.status}${statement.reviewer ? ` by ${statement.reviewer.id}` : ''}${because(statement.reason)}`;
    case 'chain':
      return "The workspace's chain was checked.";
    case 'claim':
      return [
        `Worker ${statement.worker} claimed the one call.`,
        ...(statement.limits ?? []).map((entry) => `It was counted in ${limitText(entry, true)}`),
      ].join(' ');
    case 'receipt':
      return statement.observer
        ? `The call had given no receipt, and ${statement.observer} found it: ${statement.reference}`
        : `The provider's receipt was recorded: ${statement.reference}`;
    case 'decline':
      return statement.by === 'provider' ? 'The provider declined.' : 'The claiming worker never called the tool.';
    case 'unknown':
      return 'The tool threw or ran out of time, so its effect was unknown.';
    case 'outcome':
      return `${statement.observer} saw ${statement.reference} as ${statement.outcome}.`;
    case 'resolution': {
      const finding = statement.reference === undefined ? 'not done' : `done (${statement.reference})`;
      const verb = statement.corrects ? `corrected the reference to ${statement.reference}` : `found it ${finding}`;
      return `${statement.reviewer.id} ${verb}${statement.afterDecline ? ' after all' : ''}${because(statement.reason)}`;
    }
    case 'fence':
      return 'Core was restored from a backup, and the tool may have been called before that. It is never called again.';
    case 'other_effect':
      return `Another attempt, ${statement.run}, had its effect: ${statement.reference}`;
    case 'incident':
      return 'Incident: a receipt turned up after the run had been declined.';
  }
}
