import pg from 'pg';
import { sha256 } from '../../evidence/hashes.js';
import { Unavailable } from '../reply.js';
import { EVENT_TRIGGERS, SCHEMA } from './postgres-schema.js';
import type { Db, NewRow, Store, Value } from './store.js';

/** The first half of each advisory lock's key, which keeps them apart from other programs' locks. */
export const LOCK_SPACES = { migration: 0x67_61_00, workspace: 0x67_61_01 };

const CONNECT_TIMEOUT_MS = 5000;
const STATEMENT_TIMEOUT_MS = 15_000;

// Every query is written for one index, so plans are made once and without regard to the tables' present sizes.
// A replica that freezes while it holds a workspace's lock loses it after the idle timeout.
const SESSION = `
  SET search_path = ${SCHEMA}; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
  SET enable_bitmapscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';
  SET statement_timeout = ${STATEMENT_TIMEOUT_MS}; SET idle_in_transaction_session_timeout = 10000`;

/** Only `remote_apply` is stronger than `on`. Any other default could lose an event that was acknowledged. */
export const BEGIN_DURABLE = `BEGIN ISOLATION LEVEL READ COMMITTED;
  SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply'`;

// Rewriting or restoring the table changes its file, and disabling or replacing a trigger changes that trigger's xmin.
const EPOCH = `SELECT count(*) AS triggers, concat_ws(':', (SELECT epoch FROM heads WHERE workspace_id = ?),
    pg_relation_filenode('events'), string_agg(xmin::text, ':' ORDER BY tgname)) AS epoch
  FROM pg_trigger WHERE tgrelid = 'events'::regclass AND tgfoid = 'void_marks'::regproc`;

export function connectionOptions(url: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  types.setTypeParser(pg.types.builtins.INT8, Number);
  return {
    connectionString: url,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    fallback_application_name: 'guarded-core',
    keepAlive: true,
    pipeline: true,
    types,
  };
}

const statements = new Map<string, { name: string; text: string }>();

function prepared(sql: string): { name: string; text: string } {
  let statement = statements.get(sql);
  if (!statement) {
    let count = 0;
    const text = sql.replaceAll('IN (?)', '= ANY (?)').replaceAll('?', () => `$${++count}`);
    statement = { name: `guarded_${statements.size}`, text };
    statements.set(sql, statement);
  }
  return statement;
}

/** Only the code is kept, since PostgreSQL's message can quote stored data. */
function unavailable(error: unknown): never {
  if (error instanceof Unavailable) throw error;
  throw new Unavailable(`The database failed (${(error as { code?: string }).code ?? 'no reply'})`);
}

/** Statements on a connection or a pool. Those sent together on one connection share a round trip. */
export class PostgresDb implements Db {
  constructor(private readonly target: pg.Pool | pg.ClientBase) {}

  async all<Row>(sql: string, ...values: Array<Value | Value[]>): Promise<Row[]> {
    return (await this.#query(sql, values)).rows;
  }

  async run(sql: string, ...values: Value[]): Promise<number> {
    return (await this.#query(sql, values)).rowCount ?? 0;
  }

  async insert(table: string, rows: NewRow[], numberedBy?: string): Promise<number[]> {
    if (!rows[0]) return [];
    const columns = Object.keys(rows[0]);
    const sql = `INSERT INTO ${table} (${columns})
      SELECT ${columns} FROM json_populate_recordset(NULL::${table}, ?) WITH ORDINALITY ORDER BY ordinality
      ${numberedBy ? `RETURNING ${numberedBy} AS number` : ''}`;
    return (await this.all<{ number: number }>(sql, JSON.stringify(rows))).map(({ number }) => number);
  }

  async epoch(workspaceId: string): Promise<string> {
    const [row] = await this.all<{ triggers: number; epoch: string }>(EPOCH, workspaceId);
    if (row?.triggers === EVENT_TRIGGERS) return row.epoch;
    throw new Unavailable('The events table lacks its triggers: a restore is under way, or they were dropped');
  }

  #query(sql: string, values: unknown[]): Promise<pg.QueryResult> {
    return this.target.query({ ...prepared(sql), values }).catch(unavailable);
  }
}

/** A pool of connections. One that fails is dropped, so the store works again as soon as PostgreSQL does. */
export class PostgresStore extends PostgresDb implements Store {
  readonly provider = 'postgresql';
  readonly pool: pg.Pool;

  constructor(url: string, maxConnections: number) {
    const pool = new pg.Pool({
      ...connectionOptions(url),
      max: maxConnections,
      idleTimeoutMillis: 60_000,
      // Ends the wait for a host that has vanished, which no timeout in PostgreSQL can.
      query_timeout: STATEMENT_TIMEOUT_MS + 5000,
      onConnect: startSession,
    });
    super(pool);
    // The pool has already dropped the idle connection that it reports.
    this.pool = pool.on('error', () => undefined);
  }

  async write<T>(workspaceId: string, work: (db: Db) => Promise<T>): Promise<T> {
    const lockKey = Number.parseInt(sha256(workspaceId).slice(0, 7), 16);
    const client = await this.pool.connect().catch(unavailable);
    let isBroken = false;
    try {
      await client
        .query(`${BEGIN_DURABLE}; SELECT pg_advisory_xact_lock(${LOCK_SPACES.workspace}, ${lockKey})`)
        .catch(unavailable);
      const result = await work(new PostgresDb(client));
      // After a failed statement, PostgreSQL answers COMMIT with ROLLBACK, and with no error.
      const { command } = await client.query('COMMIT').catch(unavailable);
      if (command !== 'COMMIT') throw new Unavailable('The database rolled the transaction back');
      return result;
    } catch (error) {
      isBroken = error instanceof Unavailable;
      if (!isBroken) await client.query('ROLLBACK').catch(() => (isBroken = true));
      throw error;
    } finally {
      client.release(isBroken);
    }
  }

  async voidMark(workspaceId: string): Promise<void> {
    await this.write(workspaceId, (db) => db.all('SELECT void_mark(?)', workspaceId));
  }

  close(): Promise<void> {
    return this.pool.end();
  }
}

async function startSession(client: pg.ClientBase): Promise<void> {
  // A connection that breaks while it is in use fails its query too, which reports it.
  client.on('error', () => undefined);
  await client.query(SESSION);
  const { rows } = await client.query('SELECT pg_is_in_recovery() AS is_standby');
  // A standby may lag, and would then deny that a claim exists.
  if (rows[0].is_standby) throw new Unavailable('The database is a standby. Connect to the primary');
}
