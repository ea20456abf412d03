// The parts of the gateway's protocol that the page reads.

/**
 * @typedef {object} Session
 * @property {string} key
 * @property {string} sessionId
 * @property {string} agentId
 * @property {string} cwd
 * @property {string} status
 * @property {string | null} label
 * @property {string | null} model
 * @property {string | null} mode
 * @property {number} totalTokens
 * @property {number} updatedAt
 * @property {string[]} [availableModels]
 * @property {string[]} [availableModes]
 * @property {string} [derivedTitle]
 * @property {string | null} [chat]
 * @property {number} [activeRuns]
 */

/** @typedef {{ path: string, old: string | null, new: string }} FileDiff */

/**
 * @typedef {object} ToolCall
 * @property {string} id
 * @property {string} title
 * @property {string} status
 * @property {string | null} [command]
 * @property {string} [kind]
 * @property {string[]} [paths]
 * @property {FileDiff[]} [diffs]
 * @property {unknown} [input]
 * @property {string} [output]
 */

/**
 * What a turn did to the files of its folder.
 * @typedef {object} TurnDiff
 * @property {string} patch
 * @property {boolean} isCut
 * @property {string[]} unrecorded
 */

/**
 * One thing in a conversation, from the transcript or from a running turn.
 * @typedef {{ type: "user", text: string, senderLabel?: string | null }
 *   | { type: "text" | "thought", text: string }
 *   | { type: "notice", severity: string, text: string, offersStop?: boolean }
 *   | { type: "plan", steps: { text: string, status: string }[] }
 *   | { type: "changes", text: string, runId: string | null }
 *   | ({ type: "tool" } & ToolCall)} Step
 */

/**
 * @typedef {Step
 *   | { type: "began", message: string, senderLabel?: string | null }
 *   | { type: "ended", stopReason: string, reply: string, problem: string | null, returned?: Returned[] }} RunStep
 */

/** A message that a stop kept from the agent. @typedef {{ runId: string, text: string }} Returned */

/** @typedef {{ role: string, runId: string | null, content: any, [field: string]: any }} Message */

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {number} createdAtMs
 * @property {{ description: string, sessionKey: string | null, allowedDecisions: string[], tool: ToolCall,
 *   outside: string[], always: string, requestedBy?: string }} request
 */

/**
 * @typedef {object} Questions
 * @property {string} id
 * @property {number} createdAtMs
 * @property {string | null} sessionKey
 * @property {{ questionId: string, header: string, question: string,
 *   options: { label: string, description?: string }[] }[]} questions
 */

/**
 * @typedef {object} Task
 * @property {string} taskId
 * @property {string} agentId
 * @property {string} requesterSessionKey
 * @property {string} childSessionKey
 * @property {string} status
 * @property {string} task
 * @property {string | null} label
 * @property {string | null} result
 */

/**
 * @typedef {object} Upkeep
 * @property {{ channel: string, accountId: string, state: string, name: string | null, lastError: string | null }[]} accounts
 * @property {{ channel: string, id: string, name: string, code: string }[]} requests
 * @property {{ id: number, status: string, channel: string, to: string, text: string, error: string | null,
 *   createdAt: string }[]} deliveries
 */

/**
 * @typedef {object} Report
 * @property {{ id: string, status: string, message: string, fix: string | null }[]} checks
 * @property {{ id: string, version: string | null, login: string, resume: boolean, models: string[], modes: string[],
 *   steering: boolean, images: boolean, error: string | null }[]} harnesses
 */

/** @typedef {{ name: string, arguments: string, summary: string }} Command */
/** @typedef {{ fileName: string, mimeType: string, content: string }} Upload */
/** @typedef {{ text: string, files: Upload[] }} Draft */
/** @typedef {Draft & { id: string, sessionKey: string, queueMode?: string } & Addressee} Letter */

/**
 * The session that was on the screen when a message was written.
 * @typedef {object} Addressee
 * @property {string} [sessionId]
 * @property {boolean} [mayChange] A turn or command under way may replace it, as the writer knows.
 */

export {};
