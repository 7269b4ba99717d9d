// What a later `exports.api.md` removes or narrows of an earlier one.
// Assignability alone cannot tell: it misses a removed optional member, and refuses a new error code.

import { createRequire } from 'node:module';
import { resolve } from 'node:path';

// TypeScript 7 has no compiler API in JavaScript, so this takes the version that API Extractor brings.
const ts = createRequire(createRequire(import.meta.url).resolve('@microsoft/api-extractor'))('typescript');

// biome-ignore lint/suspicious/noExplicitAny: that compiler's declarations cannot be imported from here
type Type = any;
/** Whether users give a value to the library or get it. A type that is only named may be either. */
type Flow = 'given' | 'returned' | 'named';

const REVERSED = { given: 'returned', returned: 'given', named: 'named' } as const;
const FILES = ['released.d.ts', 'current.d.ts'].map((name) => resolve(name).replaceAll('\\', '/'));

export function exportBreaks(released: string, current: string): string[] {
  const program = compile([released, current]);
  const checker = program.getTypeChecker();
  const comparison = new Comparison(checker);
  const exportsOf = (symbol: Type): Map<string, Type> =>
    new Map(
      checker
        .getExportsOfModule(symbol)
        .map((found: Type) => [
          found.name,
          found.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(found) : found,
        ]),
    );
  const compareSymbols = (before: Type, now: Type, at: string): string[] => {
    const isValue = (symbol: Type): boolean => Boolean(symbol.flags & ts.SymbolFlags.Value);
    if (!now || (isValue(before) && !isValue(now))) return [`${at}: removed`];
    const read = (symbol: Type) => checker[isValue(before) ? 'getTypeOfSymbol' : 'getDeclaredTypeOfSymbol'](symbol);
    return comparison.types(read(before), read(now), isValue(before) ? 'returned' : 'named', at);
  };
  const [before, now] = FILES.map((file) => exportsOf(checker.getSymbolAtLocation(program.getSourceFile(file))));
  const entries = [...before].filter(([name]) => name.startsWith('entry_'));
  if (entries.length === 0) throw new Error('The released report has no entry points.');
  const breaks = entries.flatMap(([entry, symbol]) => {
    if (!now.has(entry)) return [`${entry}: removed`];
    const kept = exportsOf(now.get(entry));
    return [...exportsOf(symbol)].flatMap(([name, old]) => compareSymbols(old, kept.get(name), `${entry}.${name}`));
  });
  return [...new Set(breaks)];
}

/** A report is a declaration file in a code fence, less the word `declare`. */
function compile(reports: string[]) {
  const options = { strict: true, module: ts.ModuleKind.NodeNext, lib: ['lib.es2023.d.ts'], types: [] };
  const host = ts.createCompilerHost(options);
  const { readFile } = host;
  host.readFile = (file: string) =>
    reports[FILES.indexOf(file)]
      ?.replace(/^[\s\S]*?```ts|```\s*$/g, '')
      .replace(/^(function|class|const) /gm, 'declare $1 ') ?? readFile(file);
  return ts.createProgram(FILES, options, host);
}

const isOurs = (symbol: Type): boolean => FILES.includes(symbol?.declarations?.[0]?.getSourceFile().fileName);
const isOptional = (symbol: Type): boolean => Boolean(symbol.flags & ts.SymbolFlags.Optional);
const membersOf = (type: Type): Type[] => (type.isUnion() ? type.types : [type]);

class Comparison {
  /** Types refer to themselves, so a pair that is still being compared counts as unbroken. */
  readonly #results = new Map<string, string[]>();
  readonly #checker: Type;

  constructor(checker: Type) {
    this.#checker = checker;
  }

  types(before: Type, now: Type, flow: Flow, at: string): string[] {
    if (before === now) return [];
    const key = `${before.id} ${now.id} ${flow}`;
    if (!this.#results.has(key)) {
      this.#results.set(key, []);
      this.#results.set(key, this.#compare(before, now, flow, at));
    }
    return this.#results.get(key);
  }

  #compare(before: Type, now: Type, flow: Flow, at: string): string[] {
    if (before.isUnion() || now.isUnion()) return this.#unions(before, now, flow, at);
    const changed = [`${at}: was ${this.#text(before)}, is ${this.#text(now)}`];
    if (before.isTypeParameter() && now.isTypeParameter()) {
      const [was, is] = [before, now].map((type) => type.getConstraint() ?? this.#checker.getUnknownType());
      return this.types(was, is, 'given', at);
    }
    const hasMembers = (type: Type): boolean => Boolean(type.flags & ts.TypeFlags.StructuredType);
    if (!hasMembers(before) || !hasMembers(now)) {
      const isWider = flow === 'given' && this.#checker.isTypeAssignableTo(before, now);
      return isWider || this.#text(before) === this.#text(now) ? [] : changed;
    }
    const isForeign =
      before.symbol?.flags & (ts.SymbolFlags.Class | ts.SymbolFlags.Interface) && !isOurs(before.symbol);
    if (!isForeign && !this.#checker.isTupleType(before)) return this.#members(before, now, flow, at);
    // Each declaration of a tuple with labels is a target of its own.
    const shapeOf = (type: Type): unknown => type.target?.elementFlags?.join() ?? type.target;
    if (shapeOf(before) !== shapeOf(now) || before.symbol !== now.symbol) return changed;
    const [was, is] = [before, now].map((type) => this.#checker.getTypeArguments(type));
    return was.flatMap((argument: Type, index: number) => this.types(argument, is[index], flow, at));
  }

  /** A union may gain members, such as error codes. What users get may not become absent or of another kind. */
  #unions(before: Type, now: Type, flow: Flow, at: string): string[] {
    const kindOf = (type: Type): string =>
      type.flags & ts.TypeFlags.StructuredType ? 'object' : this.#text(this.#checker.getBaseTypeOfLiteralType(type));
    const lost = membersOf(before).flatMap((member) => {
      if (membersOf(now).includes(member) || (flow === 'returned' && kindOf(member) === 'undefined')) return [];
      const candidates = membersOf(now).filter((other) => kindOf(other) === kindOf(member) && !other.isLiteral());
      const namesakes = candidates.filter((other) => other.symbol && other.symbol === member.symbol);
      const nearest = (namesakes.length > 0 ? namesakes : candidates)
        .map((other) => this.types(member, other, flow, at))
        .sort((a, b) => a.length - b.length);
      return nearest[0] ?? [`${at}: lost ${this.#text(member)}`];
    });
    const kinds = membersOf(before).map(kindOf);
    const gained =
      flow === 'returned'
        ? membersOf(now)
            .map(kindOf)
            .filter((kind) => !kinds.includes(kind))
        : [];
    return [...lost, ...gained.map((kind) => `${at}: may now be ${kind}`)];
  }

  #members(before: Type, now: Type, flow: Flow, at: string): string[] {
    // Users get an instance of a class from the library, even where they hand it back.
    const isInstance = before.symbol?.flags & ts.SymbolFlags.Class;
    const inner = isInstance ? 'returned' : flow;
    const typeOf = (symbol: Type): Type => this.#checker.getTypeOfSymbol(symbol);
    const kept = before.getProperties().flatMap((member: Type) => {
      if (member.name.startsWith('__@')) return [];
      const other = now.getProperty(member.name);
      const path = `${at}.${member.name}`;
      return other ? this.types(typeOf(member), typeOf(other), inner, path) : [`${path}: removed`];
    });
    const demanded = now
      .getProperties()
      .filter((member: Type) => inner === 'given' && !isOptional(member) && !before.getProperty(member.name))
      .map((member: Type) => `${at}.${member.name}: now required`);
    const [wasIndexed, isIndexed] = [before, now].map((type) => type.getStringIndexType());
    const indexed = wasIndexed
      ? this.types(wasIndexed, isIndexed ?? this.#checker.getNeverType(), inner, `${at}[]`)
      : [];
    const calls = ['getCallSignatures', 'getConstructSignatures'].flatMap((list) =>
      before[list]().flatMap((signature: Type) => {
        const results = now[list]().map((other: Type) => this.#signatures(signature, other, inner, at));
        return results.sort((a: string[], b: string[]) => a.length - b.length)[0] ?? [`${at}: no longer callable`];
      }),
    );
    return [...kept, ...demanded, ...indexed, ...calls];
  }

  #signatures(before: Type, now: Type, flow: Flow, at: string): string[] {
    const parameters = before.parameters.flatMap((parameter: Type, index: number) => {
      const path = `${at}(${parameter.name})`;
      if (!now.parameters[index]) return [`${path}: removed`];
      const [was, is] = [parameter, now.parameters[index]].map((symbol) => this.#checker.getTypeOfSymbol(symbol));
      return this.types(was, is, REVERSED[flow], path);
    });
    const demandsMore = flow === 'returned' && now.minArgumentCount > before.minArgumentCount;
    const returned = this.types(before.getReturnType(), now.getReturnType(), flow, `${at}()`);
    return [...parameters, ...(demandsMore ? [`${at}: needs more arguments`] : []), ...returned];
  }

  /** API Extractor numbers the names that several modules use, and the numbers move. */
  #text(type: Type): string {
    return this.#checker.typeToString(type).replace(/_\d+\b/g, '');
  }
}
