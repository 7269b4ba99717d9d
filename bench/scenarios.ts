import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { ALLOWED_AMOUNT, observedRefund, refund, request } from './actions.js';
import { adapterSequences } from './adapter-sequences.js';
import { cpuProfile } from './cpu.js';
import { alternate, type Operation, type Pair, quantile, type Row, ratioRow, repeat, throughput } from './measure.js';
import type { Queue, Rig, Workspace } from './rig.js';
import { stageProfile } from './stages.js';

function allowed({ client }: Queue, action = refund): () => Promise<string> {
  return async () => (await (await client.start(action, request(ALLOWED_AMOUNT))).result()).id;
}

const at =
  (q: number) =>
  ([ours, other]: [number[], number[]]): Pair => [quantile(ours, q), quantile(other, q)];

/** Fills a workspace with five-event decisions. */
async function seed({ admin }: Workspace, events: number): Promise<void> {
  const decision = async (): Promise<void> => {
    const { event } = await admin.createDecision({ decision_type: 'seed', agent: { id: 'bench' } });
    await repeat(4, () =>
      admin.appendEvent(event.decisionId, { event_type: 'telemetry_ingested', payload: { kind: 'seed' } }),
    );
  };
  await throughput(decision, events / 5, 8);
  await admin.verifyChain();
}

export async function againstBare(rig: Rig): Promise<Row[]> {
  const workspace = await rig.workspace();
  const queue = await rig.queue(workspace);
  const guarded = allowed(queue);
  const taskQueue = 'bare';
  const bareWorker = await rig.worker({ taskQueue });
  const { workflow } = new Client({ connection: rig.temporal.connection });
  const bare = async (): Promise<string> => {
    const workflowId = randomUUID();
    await workflow.execute('bare', { taskQueue, workflowId, args: [request(ALLOWED_AMOUNT).args] });
    return workflowId;
  };
  for (const operation of [guarded, bare]) await throughput(operation, 300, 16);

  const latencies = await repeat(5, () => alternate(40, guarded, bare));
  const rates = await repeat(
    5,
    async (): Promise<Pair> => [await throughput(guarded, 192, 32), await throughput(bare, 192, 32)],
  );
  const profile = (operation: Operation, meters: Parameters<typeof cpuProfile>[0]): Promise<string> =>
    cpuProfile(meters, 192, () => throughput(operation, 192, 32));
  const worker = async (): Promise<number> => (await queue.workers[0]?.call('cpuMs')) ?? Number.NaN;
  const core = (): Promise<number> => workspace.coreProcess.call('cpuMs');
  console.log(`A guarded action spends ${await stageProfile(workflow, guarded)}`);
  console.log(`A bare workflow spends ${await stageProfile(workflow, bare)}`);
  console.log(`CPU for a guarded action, ${await profile(guarded, { worker, core })}`);
  console.log(`CPU for a bare workflow, ${await profile(bare, { worker: () => bareWorker.call('cpuMs') })}\n`);
  return [
    ratioRow('Median latency, against a bare workflow', latencies.map(at(0.5)), 'ms', { atMost: 1.5 }),
    ratioRow('p95 latency, against a bare workflow', latencies.map(at(0.95)), 'ms', { atMost: 2 }),
    ratioRow('Actions a second, 32 in flight, against a bare workflow', rates, 'a second', { atLeast: 0.7 }),
  ];
}

export async function atTenThousandEvents(rig: Rig): Promise<Row[]> {
  const { TEST_CORE_URL: url, TEST_CORE_PLATFORM_KEY: platformKey } = process.env;
  const core = url && platformKey ? { url, platformKey } : undefined;
  const workspace = await rig.workspace(core ? { core } : { proxy: { events: 10_000 } });
  if (core) await seed(workspace, 10_000);
  const where = core ? 'from 10,000 events' : 'at 10,000 events (modelled)';
  const one = allowed(await rig.queue(workspace), observedRefund);
  const two = allowed(await rig.queue(workspace, ['serve', 'remote']), observedRefund);
  const { mastra, langgraph } = adapterSequences(workspace);
  // Walks share one processor, so more than a few in flight gains the sequences nothing.
  const best = async (sequence: Operation, inFlight: number[]): Promise<number> => {
    const rates: number[] = [];
    for (const count of inFlight) rates.push(await throughput(sequence, count, count));
    return Math.max(...rates);
  };

  await one();
  const latencies = await repeat(3, async () => at(0.5)(await alternate(1, one, mastra)));
  const rounds = await repeat(2, async () => ({
    one: await throughput(one, 256, 128),
    two: await throughput(two, 256, 128),
    mastra: await best(mastra, [1, 4]),
    langgraph: await best(langgraph, [1, 2]),
  }));
  const rate = (measure: string, ours: 'one' | 'two', other: 'one' | 'mastra' | 'langgraph', atLeast: number): Row =>
    ratioRow(
      measure,
      rounds.map((round) => [round[ours], round[other]]),
      'a second',
      { atLeast },
    );
  return [
    rate(`Actions a second, 128 in flight, ${where}, against Mastra's sequence`, 'one', 'mastra', 10),
    rate(`Actions a second, 128 in flight, ${where}, against LangGraph's sequence`, 'one', 'langgraph', 30),
    ratioRow(`Latency ${where}, against Mastra's sequence`, latencies, 'ms', { atMost: 1.3 }),
    rate(`Actions a second ${where}, two workers against one`, 'two', 'one', 0.9),
  ];
}

export async function embeddedHistory(rig: Rig): Promise<Row[]> {
  const [large, small] = [await rig.workspace(), await rig.workspace()];
  await Promise.all([seed(large, 100_000), seed(small, 600)]);
  const [onLarge, onSmall] = [allowed(await rig.queue(large)), allowed(await rig.queue(small))];
  // Warming up adds 400 events to each.
  for (const operation of [onLarge, onSmall]) await throughput(operation, 100, 8);
  const latencies = await repeat(5, () => alternate(15, onLarge, onSmall));
  return [
    ratioRow('Latency on the embedded Core, 100,000 events against 1,000', latencies.map(at(0.5)), 'ms', {
      atMost: 1.2,
    }),
  ];
}
