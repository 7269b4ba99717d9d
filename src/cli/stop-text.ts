// The limits and the freeze that a run has met.

import type { Freeze } from '../protocol/freeze.js';
import { scopeInWords, setterInWords } from '../protocol/freeze-words.js';
import { limitUseText } from '../protocol/limits.js';
import type { RunState } from '../protocol/state.js';

export function freezeText(freeze: Freeze): string {
  return `${scopeInWords(freeze)}, by ${setterInWords(freeze)} at ${freeze.at}`;
}

export function stopFields({ limits = [], freeze }: RunState): Record<string, string | undefined> {
  const uses = limits.map((use) => [
    `Limit ${use.id}`,
    `${limitUseText(use)}${use.over ? ', which is over the limit' : ''} (as of ${use.at})`,
  ]);
  return { Frozen: freeze && freezeText(freeze), 'Frozen because': freeze?.reason, ...Object.fromEntries(uses) };
}
