// A transcript's messages as steps, which a running turn has too.

/** @import { CommandAnswer, HistoryMessage, RunStep } from "../../protocol.js" */

/**
 * One thing to draw.
 * @typedef {Extract<RunStep, { type: "user" | "text" | "thought" | "plan" | "tool" }>
 *   | { type: "notice", severity: string, text: string, offersStop?: boolean }
 *   | { type: "answer", answer: CommandAnswer }
 *   | { type: "changes", text: string, runId: string | null }} Step
 */

/** The starts of the prompts that Drover writes itself, each with the words that stand for it. */
const OWN_PROMPTS = [
  ["[Your last turn was cut short before it finished.", "Continuing the turn that was cut short."],
  ["[Drover has run the project's check,", "The agent has the check's output."],
];
/** What stands in a message's place above an answer that nobody has asked for. */
const HEADINGS = /^(?:Checking the work|Pushing the fix|The race is over|Pull request #\d+)$/;
/** @type {Step} */
const TRUNCATED = {
  type: "notice",
  severity: "warning",
  text: "This message is too long for the page. `drover sessions show --json` prints all of it.",
};

/** @param {string} text @param {string | null | undefined} senderLabel @returns {Step} */
export function promptStep(text, senderLabel) {
  if (!senderLabel && HEADINGS.test(text)) return { type: "notice", severity: "info", text };
  const own = OWN_PROMPTS.find(([start]) => text.startsWith(start));
  return own
    ? { type: "notice", severity: "info", text: own[1] }
    : { type: "user", text, senderLabel: senderLabel ?? null };
}

/** @param {HistoryMessage} message @param {HistoryMessage | undefined} next @param {boolean} isOver Whether its turn has ended. */
export const stepsOf = (message, next, isOver) => [
  ...read(message, next, isOver),
  ...(message.truncated ? [TRUNCATED] : []),
];

/** @param {HistoryMessage} message @param {HistoryMessage | undefined} next @param {boolean} isOver @returns {Step[]} */
function read(message, next, isOver) {
  switch (message.role) {
    case "user":
      return [promptStep(message.content, message.senderLabel)];
    case "assistant":
      return message.content.map((block) => {
        if (block.type === "text") return { type: "text", text: block.text };
        const [result] = next?.role === "toolResult" && next.toolCallId === block.id ? next.content : [];
        const output = result?.type === "text" ? result.text : "";
        const status = isOver && ["pending", "running"].includes(block.status) ? "abandoned" : block.status;
        return { ...block, type: "tool", title: block.name, input: block.arguments, status, output };
      });
    case "toolResult":
      return [];
    case "system":
      return readSystem(message);
  }
}

/** @param {Extract<HistoryMessage, { role: "system" }>} message @returns {Step[]} */
function readSystem(message) {
  const text = message.content;
  switch (message.kind) {
    case "plan":
      return [{ type: "plan", steps: message.steps }];
    case "command":
      return [
        promptStep(message.command, message.senderLabel),
        { type: "answer", answer: message.answer ?? { blocks: [{ type: "text", text }] } },
      ];
    case "changes":
      return "error" in message.changes
        ? [{ type: "notice", severity: "warning", text }]
        : [{ type: "changes", text, runId: message.runId }];
    default:
      return [{ type: "notice", severity: message.kind, text }];
  }
}
