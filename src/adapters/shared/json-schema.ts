import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { GuardedError } from '../../protocol/errors.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;
type Definitions = Record<string, JsonSchema | undefined>;

/** With no `$schema`, the frameworks read draft 7 and MCP reads 2020-12. They differ in tuples and definitions. */
type Dialect = 'draft-7' | 'draft-2020-12';

export interface ObjectSchema {
  type: 'object';
  properties?: Record<string, object>;
  [keyword: string]: unknown;
}

/** The schema's input side, which is what a caller writes. Frameworks get this in place of a parser. */
export function inputJsonSchema(schema: z.ZodType, target: Dialect = 'draft-7'): JsonSchema {
  const { $schema, ...json } = z.toJSONSchema(schema, { io: 'input', target, unrepresentable: 'any' });
  return json;
}

export function toolJsonSchema(name: string, schema: z.ZodType, dialect?: Dialect): ObjectSchema {
  const root = inputJsonSchema(schema, dialect);
  const json = asOneObject(root, (root.$defs ?? root.definitions ?? {}) as Definitions);
  if (json) return json as ObjectSchema;
  const message = `A tool's arguments must be an object, and those of ${name} are not. Wrap its args in z.object().`;
  throw new GuardedError('INVALID_ACTION', message);
}

/**
 * Model providers refuse a reference or a union at the root, so the one is followed and the other's branches are
 * merged. The action's own schema still decides.
 */
function asOneObject(schema: JsonSchema, definitions: Definitions): JsonSchema | undefined {
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  if ($ref) {
    const name = $ref
      .replace(/^#\/[^/]+\//, '')
      .replaceAll('~1', '/')
      .replaceAll('~0', '~');
    // Without the one that is followed, so that a union which holds itself comes to an end.
    const { [name]: named, ...others } = definitions;
    return named && asOneObject({ ...named, ...own }, others);
  }
  const branches = (anyOf ?? oneOf ?? allOf)?.map((branch) => asOneObject(branch, definitions));
  if (!branches) return own.type === 'object' ? own : undefined;
  if (!branches.every((branch) => branch !== undefined)) return undefined;

  const names = [...new Set(branches.flatMap(({ properties = {} }) => Object.keys(properties)))];
  const merged = (name: string): JsonSchema => {
    const forms = branches.map(({ properties }) => properties?.[name]).filter((form) => typeof form === 'object');
    const [first = {}, ...others] = forms.filter(
      (form, at) => forms.findIndex((other) => isDeepStrictEqual(other, form)) === at,
    );
    return others.length > 0 ? { anyOf: [first, ...others] } : first;
  };
  const isRequired = (name: string): boolean =>
    branches[allOf ? 'some' : 'every'](({ required }) => required?.includes(name));
  const properties = Object.fromEntries(names.map((name) => [name, merged(name)]));
  return { ...own, type: 'object', properties, required: names.filter(isRequired) };
}
