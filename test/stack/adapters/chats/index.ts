import '../no-telemetry.js';
import { aiSdkChat } from './ai-sdk.js';
import { langGraphChat } from './langgraph.js';
import { mastraChat } from './mastra.js';
import { mcpChat, mcpV2Chat } from './mcp.js';
import { openAiChat } from './openai-agents.js';

export const chats = {
  langgraph: langGraphChat,
  mastra: mastraChat,
  'ai-sdk': aiSdkChat,
  'openai-agents': openAiChat,
  mcp: mcpChat,
  'mcp-v2': mcpV2Chat,
};
