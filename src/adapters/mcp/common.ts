// What the entry points for both versions of the SDK export alike.

export type { ServiceToken, TokenLimits } from '../../server/service-tokens.js';
export * from '../shared/index.js';
export type { McpHandler, McpHandlerOptions } from './http.js';
export { guardedTool, type McpServerOptions, type McpTool, type ToolRuntime } from './tools.js';
