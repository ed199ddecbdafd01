// The letters that an action is for, and the words for an action that found some of them closed.

import { ask } from "./api.js";
import { clock, count } from "./format.js";
import { queryOf } from "./place.js";

/** Where a letter lies, which spares the gate a search. The id of a stage's letter says that itself. @param {Letter} letter */
export const positionOf = ({ stage, partition, offset }) => (stage ? "" : `${partition}:${offset}`);

/** The query for these letters. @param {Letter[]} letters */
export const named = (letters) => queryOf([], { id: letters.map((letter) => letter.origin), at: letters.map(positionOf) });

/**
 * Why fewer letters were taken than were seen.
 * @param {LetterSelection} selection
 * @param {number} missing
 */
export async function closedMeanwhile({ query, letter }, missing) {
  const now = letter && (await ask("letter", query).catch(() => null));
  if (now?.closed) return `${now.closed.who} has already ${now.state} this letter, at ${clock(now.closed.at)}.`;
  if (now?.superseded_by) return `This letter is superseded: its drop has been accepted as ${now.superseded_by}.`;
  return `${count(missing, "letter")} ${missing === 1 ? "was" : "were"} no longer open.`;
}
