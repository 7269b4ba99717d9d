/** @jsxRuntime automatic @jsxImportSource hono/jsx */
import type { Change } from '../../../client/changes.js';
import type { Json } from '../../../protocol/json.js';
import { Code, Text } from './values.js';

function Side({ value }: { value: Json | undefined }) {
  return value === undefined ? <span class="quiet">not there</span> : <Code value={JSON.stringify(value, null, 2)} />;
}

/** Old beside new. */
export function Changes({ changes }: { changes: Change[] }) {
  return (
    <table class="changes">
      <thead>
        <tr>
          <th scope="col">Field</th>
          <th scope="col">Before</th>
          <th scope="col">After</th>
        </tr>
      </thead>
      <tbody>
        {changes.map(({ path, before, after }) => (
          <tr>
            <th scope="row">
              <Text value={path || 'All arguments'} />
            </th>
            <td class="before">
              <Side value={before} />
            </td>
            <td class="after">
              <Side value={after} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
