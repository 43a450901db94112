// Renders an op's row. All text is inserted as text nodes, never as markup.
/** @import { Result } from "./types.js" */
import { formatOutcomes, formatTiming, getStatus, STATUSES } from "./report.js";

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function createElement(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/**
 * @param {string} category
 * @param {number} gbPerSecond
 */
function createBar(category, gbPerSecond) {
  const node = createElement("div", `bar ${category}`);
  node.style.setProperty("--rate", String(gbPerSecond));
  return node;
}

/** @param {Result} result */
export function createRow(result) {
  const { op, outcomes = [], timings } = result;
  const status = createElement("b", "status", getStatus(result));
  const name = createElement("div", "name", createElement("h3", "", op.id), status);
  const heading = createElement("div", "", name, createElement("p", "summary", op.summary));
  const details = createElement("div", "");
  for (const category of STATUSES) {
    for (const line of formatOutcomes(outcomes.filter((outcome) => outcome.status === category))) {
      const detail = createElement("p", "detail", line);
      detail.dataset.status = category;
      details.append(detail);
    }
  }
  for (const timing of timings) {
    const { throughput } = timing;
    const bars =
      typeof throughput === "string"
        ? []
        : [createBar("kernel", throughput.kernel), createBar("copy", throughput.copy)];
    details.append(
      createElement("div", bars.length ? "speed" : "speed problem", ...bars, formatTiming(timing)),
    );
  }
  const row = createElement("li", "", heading, details);
  Object.assign(row.dataset, { op: op.id, status: getStatus(result) });
  return row;
}
