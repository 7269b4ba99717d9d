import { DefaultLogger, type LogEntry, makeTelemetryFilterString, Runtime } from '@temporalio/worker';

/** Ctrl-C is left to end the process, since stopping the worker alone would leave the rest running. */
export function quietTemporalRuntime(): void {
  const terminal = new DefaultLogger('WARN');
  const logger = new DefaultLogger('WARN', (entry) => terminal.log(entry.level, ...shorten(entry)));
  const logging = { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }) };
  try {
    Runtime.install({ logger, telemetryOptions: { logging }, shutdownSignals: [] });
  } catch {
    // The host has set the runtime up already, and its choices hold.
  }
}

/** Each ambiguous call and each poll of a held run is a failed activity, of which the SDK prints twenty lines. */
function shorten({ message, meta }: Pick<LogEntry, 'message' | 'meta'>): [string, LogEntry['meta']?] {
  if (message !== 'Activity failed' || !(meta?.error instanceof Error)) return [message, meta];
  return [`${meta.activityType} of ${meta.workflowId} failed: ${meta.error.message}`];
}
