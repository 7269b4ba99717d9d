// vitest.config.ts sets TEMPORAL_DEBUG, so a worker in a test's process runs workflows in that process's own thread,
// and is spared half a second of loading. Workers in processes of their own run as in production.

import { Script } from 'node:vm';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

// It serves only the `__stack_trace` query, and in this thread it would look at every promise of every test.
Object.assign(globalHandlers, { setPromiseHook() {} });

// Debug mode's time limit is seven weeks, and Node starts a thread to watch it at every call into the workflow.
const { runInContext } = Script.prototype;
Script.prototype.runInContext = function (context, options) {
  return runInContext.call(this, context, { ...options, timeout: undefined });
};
