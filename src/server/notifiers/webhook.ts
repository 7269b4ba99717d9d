import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import type { Notifier } from '../../activities/environment.js';
import { digestOf } from '../../evidence/hashes.js';
import { GuardedError } from '../../protocol/errors.js';
import type { Json } from '../../protocol/json.js';
import type { RunState, RunStatus } from '../../protocol/state.js';
import { httpNotifier, type News, type NotifierOptions } from './http-notifier.js';

export interface WebhookNotifierOptions extends NotifierOptions {
  /** `whsec_` and at least 24 bytes in base64. With a list, each signs, so that a receiver can change over. */
  secret: string | string[];
}

type SentAsIs =
  | 'id'
  | 'action'
  | 'operationId'
  | 'status'
  | 'code'
  | 'outcome'
  | 'incident'
  | 'paidTwiceWith'
  | 'correctedFrom'
  | 'correction'
  | 'agentId'
  | 'decisionId'
  | 'argsDigest'
  | 'expiresAt';

/** The body of a webhook. */
export interface WebhookEvent {
  type: `run.${RunStatus}`;
  /** When the change happened, in ISO 8601. The `webhook-timestamp` header has the time of the attempt. */
  timestamp: string;
  data: Pick<RunState, SentAsIs> & {
    /** Orders the events of one run. See `Transition`. */
    sequence: number;
    /** The provider's ID of the effect. */
    reference?: string;
    /** The run's page in the inbox. */
    url?: string;
    args?: Json;
    reason?: string;
  };
}

/** The body of a reminder, which only a notifier with `remindBefore` sends. */
export interface WebhookReminder extends Omit<WebhookEvent, 'type'> {
  type: 'run.reminder';
}

const SECRET = /^whsec_(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/;

export function generateWebhookSecret(): string {
  return `whsec_${randomBytes(32).toString('base64')}`;
}

/** Posts signed events in the Standard Webhooks format. Put it in a worker's `notifiers`. */
export function webhookNotifier({ secret, ...options }: WebhookNotifierOptions): Notifier {
  const secrets = [secret].flat();
  if (secrets.length === 0 || !secrets.every((one) => typeof one === 'string' && SECRET.test(one.trim()))) {
    const fix = 'Make one with generateWebhookSecret()';
    throw new GuardedError('INVALID_KEY', `A webhook secret is whsec_ and at least 24 bytes in base64. ${fix}.`);
  }
  const signers = secrets.map((one) => new Webhook(one));
  return httpNotifier('webhook', options, (news) => {
    const body = JSON.stringify(toEvent(news));
    const id = messageId(news);
    const now = new Date();
    const headers = {
      'webhook-id': id,
      'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
      'webhook-signature': signers.map((signer) => signer.sign(id, now, body)).join(' '),
    };
    return { body, headers, finalStatuses: [410] };
  });
}

function toEvent({ state, sequence, at, link: url, args, reason, reminder }: News): WebhookEvent | WebhookReminder {
  const { id, action, operationId, status, code, outcome, incident, agentId, decisionId, argsDigest, expiresAt } =
    state;
  const run = { id, action, operationId, status, code, outcome, incident, agentId, decisionId, argsDigest, expiresAt };
  const { paidTwiceWith, correctedFrom } = state;
  const data = {
    ...run,
    paidTwiceWith,
    correctedFrom,
    correction: state.correction,
    sequence,
    reference: state.receipt?.reference,
    url,
    args,
    reason,
  };
  return { type: reminder ? 'run.reminder' : `run.${status}`, timestamp: at, data };
}

/** From what happened, and not from `sequence`, so that a reset or a hold does not make old news look new. */
function messageId({ state, reminder }: News): string {
  const { id, decisionId, status, outcome, observation, paidTwiceWith, correctedFrom, resolvedBy } = state;
  const times = { observedAt: observation?.at, correctedAt: correctedFrom && resolvedBy?.at };
  return `msg_${digestOf({ id, decisionId, status, outcome, paidTwiceWith, reminder, ...times }).slice(0, 32)}`;
}
