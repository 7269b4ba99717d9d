// What a later `openapi.json` lacks of an earlier one, or newly demands.

const PROSE = ['description', 'summary', 'title'];
const CONSTRAINT = /^(required|enum|const|pattern|format|(min|max|exclusiveM)[a-zA-Z]+)$/;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

export function routeBreaks(released: string, current: string): string[] {
  return compare(withSchemasInPlace(released), withSchemasInPlace(current), []);
}

/** Puts what each `$ref` names in its place, since only its place tells a request from a response. */
function withSchemasInPlace(text: string): unknown {
  const document = JSON.parse(text);
  const inPlace = (_key: string, value: unknown): unknown => {
    if (!isObject(value) || typeof value.$ref !== 'string') return value;
    return value.$ref
      .split('/')
      .slice(1)
      .reduce((parent, key) => parent[key], document);
  };
  return JSON.parse(JSON.stringify(document, inPlace));
}

function compare(before: unknown, now: unknown, path: string[]): string[] {
  const at = path.join('.');
  if (now === undefined) return [`${at}: removed`];
  if (!isObject(before) || !isObject(now)) return before === now ? [] : [`${at}: changed`];
  const isRequest = path.includes('requestBody') || path.includes('parameters');
  if (Array.isArray(before) && Array.isArray(now)) {
    const isKept = (item: unknown, candidate: unknown): boolean => compare(item, candidate, path).length === 0;
    const lost = before.filter((item) => !now.some((candidate) => isKept(item, candidate)));
    const demanded = now
      .filter((candidate) => isRequest && (path.at(-1) === 'required' || candidate?.required === true))
      .filter((candidate) => !before.some((item) => isKept(item, candidate)));
    return [
      ...lost.map((item) => `${at}: lost ${JSON.stringify(item)}`),
      ...demanded.map((item) => `${at}: now demands ${JSON.stringify(item)}`),
    ];
  }
  const isProse = (key: string): boolean => PROSE.includes(key) && typeof before[key] === 'string';
  const isNewConstraint = (key: string): boolean =>
    isRequest && path.at(-1) !== 'properties' && CONSTRAINT.test(key) && !(key in before);
  return [
    ...Object.keys(before).flatMap((key) => (isProse(key) ? [] : compare(before[key], now[key], [...path, key]))),
    ...Object.keys(now).flatMap((key) => (isNewConstraint(key) ? [`${at}: now has ${key}`] : [])),
  ];
}
