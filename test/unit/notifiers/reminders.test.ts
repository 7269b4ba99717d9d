import { generateWebhookSecret, slackNotifier, webhookNotifier } from 'guarded-actions/server';
import { expect, test } from 'vitest';
import { planReminders } from '../../../src/activities/support/reminders.js';
import { readNotifiers } from '../../../src/worker/options.js';

const HOUR = 3_600_000;
const state: any = { createdAt: new Date(0).toISOString(), expiresAt: new Date(72 * HOUR).toISOString() };
const notifier = (id, remindBefore?, statuses?) => ({ id, remindBefore, statuses, deliver() {} });
const notifiers = [notifier('day', '1 day'), notifier('hour', HOUR), notifier('silent'), notifier('off', false)];

test.each([
  [1, [], { send: [], reminded: [], nextInMs: 47 * HOUR }],
  [48, [], { send: ['day'], reminded: ['day'], nextInMs: 23 * HOUR }],
  [50, ['day'], { send: [], reminded: ['day'], nextInMs: 21 * HOUR }],
  [71, ['day'], { send: ['hour'], reminded: ['day', 'hour'], nextInMs: Infinity }],
])('%d hours into 72, having reminded %j', (hours, reminded, plan) => {
  expect(planReminders(notifiers, state, { reminded, isNewWait: false, nowMs: hours * HOUR })).toEqual(plan);
});

test('a short wait is reminded of halfway', () => {
  const plan = planReminders([notifier('week', '7 days')], state, { isNewWait: true, nowMs: 0 });
  expect(plan.nextInMs).toBe(36 * HOUR);
});

test('a notifier that is being told of the wait is not reminded in the same breath', () => {
  const both = [notifier('told', '1 day'), notifier('reminders-only', '1 day', ['expired'])];
  expect(planReminders(both, state, { isNewWait: true, nowMs: 60 * HOUR })).toMatchObject({
    send: ['reminders-only'],
    reminded: ['told', 'reminders-only'],
  });
});

test('only Slack reminds by default, and only where it tells of reviews', () => {
  const url = 'https://hooks.example.com/';
  const made = [
    slackNotifier({ url }),
    slackNotifier({ url, remindBefore: false }),
    slackNotifier({ url, statuses: ['ambiguous'] }),
    webhookNotifier({ url, secret: generateWebhookSecret() }),
  ];
  expect(made.map(({ remindBefore }) => remindBefore)).toEqual(['1 day', false, false, false]);
});

test('a duration without a unit is refused when the worker is made', () => {
  expect(() => readNotifiers({ notifiers: [notifier('own', '30')] })).toThrow(/remindBefore: expected a duration/);
});
