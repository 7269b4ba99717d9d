// What a later `cli.txt` no longer accepts of an earlier one.

interface Usage {
  operands: string[];
  flags: Flag[];
}

interface Flag {
  /** Its spellings, and its environment variable. */
  names: string[];
  value: 'none' | 'required' | 'optional';
}

function parse(report: string): Map<string, Usage> {
  const commands = report
    .trim()
    .split(/\n(?! )/)
    .map((block): [string, Usage] => {
      const [usage = '', ...flags] = block.split('\n');
      const operands = usage.match(/[<[]\S+/g)?.filter((operand) => operand !== '[options]') ?? [];
      return [usage.replace(/ *([<[].*)?$/, ''), { operands, flags: flags.map(parseFlag) }];
    });
  return new Map(commands);
}

function parseFlag(line: string): Flag {
  const value = line.includes('<') ? 'required' : line.includes('[') ? 'optional' : 'none';
  return { names: line.replace(/[<[].*[>\]]/, '').match(/[\w-]+/g) ?? [], value };
}

const fewest = (operands: string[]): number => operands.filter((operand) => operand.startsWith('<')).length;
const most = (operands: string[]): number => (operands.at(-1)?.includes('...') ? Infinity : operands.length);

export function commandBreaks(released: string, current: string): string[] {
  const commands = parse(current);
  return [...parse(released)].flatMap(([name, before]) => {
    const now = commands.get(name);
    if (!now) return [`${name}: removed`];
    const isNarrower = fewest(now.operands) > fewest(before.operands) || most(now.operands) < most(before.operands);
    const flags = before.flags.flatMap(({ names, value }) => {
      const flag = now.flags.find((candidate) => names.every((spelling) => candidate.names.includes(spelling)));
      if (!flag) return [`${name} ${names.join(' ')}: removed`];
      const takesTheSame = flag.value === value || (value === 'required' && flag.value === 'optional');
      return takesTheSame ? [] : [`${name} ${names.join(' ')}: takes its value differently`];
    });
    return [...(isNarrower ? [`${name}: takes other operands`] : []), ...flags];
  });
}
