// Spelling out the characters that would hide or reorder text, and so could disguise what is to be allowed.

const UNSEEN = String.raw`[\p{Cc}\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}\uFFF9-\uFFFB]`;
const JOINING_SCRIPTS = "Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Khmr Mymr Tibt"
  .split(" ")
  .map((script) => String.raw`\p{sc=${script}}`)
  .join("");
/** Where such characters are part of an emoji or of a word's spelling. */
const SPELLING = [
  String.raw`\u{1F3F4}gb(?:eng|sct|wls)\u{E007F}`.replace(/gb|eng|sct|wls/g, asTags),
  String.raw`[#*0-9]\uFE0F\u20E3`,
  String.raw`[\uFE0E\uFE0F](?<=\p{Extended_Pictographic}.)`,
  String.raw`\u200D(?<=\p{Extended_Pictographic}[\uFE0F\p{Emoji_Modifier}]?.)(?=\p{Extended_Pictographic})`,
  String.raw`[\u200C\u200D](?<=[${JOINING_SCRIPTS}]\p{Mn}?.)(?<!${UNSEEN}.)`,
  String.raw`\p{Variation_Selector}(?<=[\p{sc=Han}\p{sc=Mong}].)(?<!${UNSEEN}.)`,
].join("|");
const IN_PROSE = new RegExp(String.raw`(${SPELLING})|(?![\n\t])${UNSEEN}`, "gu");
/** A shell does not part words at any other space. */
const IN_CODE = new RegExp(String.raw`(${SPELLING})|(?![\n\t ])(?:${UNSEEN}|[\p{Zs}\u2800])`, "gu");
const DIRECTION_MARK = /[\u061C\u200E\u200F]/;
const RIGHT_TO_LEFT = /(?=\p{L})[\p{sc=Hebr}\p{sc=Arab}\p{sc=Syrc}\p{sc=Thaa}\p{sc=Nkoo}\p{sc=Adlm}]/u;

/** A flag names its country in invisible letters. @param {string} letters */
function asTags(letters) {
  return [...letters].map((it) => String.fromCodePoint(0xe0000 + it.charCodeAt(0))).join("");
}

/** @param {string} found @param {string} [spelling] */
const spellOut = (found, spelling) => spelling ?? `\\u{${found.codePointAt(0)?.toString(16)}}`;

/**
 * For commands, diffs and other text in which each character counts.
 * @param {string} text
 */
export const code = (text) => text.replace(/\r\n/g, "\n").replace(IN_CODE, spellOut);

/**
 * For a path or a name, which must not pass for several lines either.
 * @param {string} text
 */
export const name = (text) => text.replace(IN_CODE, spellOut).replace(/\n/g, "\\n").replace(/\t/g, "\\t");

/**
 * For sentences. Right-to-left writing needs the marks that place its punctuation, and keeps them.
 * @param {string} text @param {string} [whole] The text that this is a piece of.
 */
export function prose(text, whole = text) {
  /** @type {boolean | undefined} */
  let needsMarks;
  return text
    .replace(/\r\n/g, "\n")
    .replace(IN_PROSE, (found, spelling) =>
      DIRECTION_MARK.test(found) && (needsMarks ??= RIGHT_TO_LEFT.test(whole)) ? found : spellOut(found, spelling),
    );
}
