import type { Command } from 'commander';
import { createProgram } from '../../src/cli/program/index.js';

/** One line for each command, under the headings of `guarded --help`. */
export function listCommands(): string {
  const { commands } = createProgram(process, () => async () => undefined);
  const headings = new Set(commands.map((command) => command.helpGroup()));
  return [...headings]
    .map((heading) => {
      const lines = commands.filter((command) => command.helpGroup() === heading).flatMap((each) => linesOf(each));
      return `### ${heading.replace(/:$/, '')}\n\n${lines.join('\n')}`;
    })
    .join('\n\n');
}

function linesOf(command: Command, parents: string[] = []): string[] {
  const path = [...parents, command.name()];
  const below = command.commands.flatMap((each) => linesOf(each, path));
  const onlyGroupsOthers = below.length > 0 && command.options.length === 0;
  if (onlyGroupsOthers) return below;
  const parameters = command.registeredArguments.map((argument) => {
    const name = `${argument.name()}${argument.variadic ? '...' : ''}`;
    return argument.required ? `<${name}>` : `[${name}]`;
  });
  return [`- \`${[...path, ...parameters].join(' ')}\`: ${command.summary() || command.description()}`, ...below];
}
