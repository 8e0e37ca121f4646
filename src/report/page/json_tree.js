// Draws JSON text as a tree that folds. It reads the text itself, because JSON.parse rounds integers and reorders keys.

/**
 * @typedef {object} JsonNode
 * @property {string} key The key in the parent object, or the position in the parent array.
 * @property {string} text The value as it is written.
 * @property {JsonNode[] | null} children `null` for a scalar.
 */

/** A container of scalars whose text is no longer than this is shown on one line. */
const MAX_INLINE_LENGTH = 36;

/** The most of a string that shows until it is opened. */
const MAX_STRING_LENGTH = 400;

/** @param {string} text Compact, valid JSON. */
function parseJsonTree(text) {
  let position = 0;

  function skipString() {
    position += 1;
    while (position < text.length && text[position] !== '"') {
      position += text[position] === "\\" ? 2 : 1;
    }
    position += 1;
  }

  function readKey() {
    const start = position;
    skipString();
    position += 1;
    return String(JSON.parse(text.slice(start, position - 1)));
  }

  /**
   * @param {string} key
   * @returns {JsonNode}
   */
  function readValue(key) {
    const start = position;
    const first = text[start];
    /** @type {JsonNode[] | null} */
    let children = null;
    if (first === '"') {
      skipString();
    } else if (first === "{" || first === "[") {
      children = [];
      position += 1;
      while (position < text.length && !"}]".includes(text[position])) {
        children.push(readValue(first === "{" ? readKey() : String(children.length)));
        position += text[position] === "," ? 1 : 0;
      }
      position += 1;
    } else {
      while (position < text.length && !",}]".includes(text[position])) {
        position += 1;
      }
    }
    return { key, text: text.slice(start, position), children };
  }

  return readValue("");
}

/**
 * Draws a body. The values at `faults` are marked, and the way to them is unfolded.
 * @param {string} text
 * @param {object} options
 * @param {number} options.depth How many levels start unfolded.
 * @param {string[]} [options.faults] JSON pointers.
 * @param {string[]} [options.lastKeys] The keys that are put last, behind a button.
 */
function drawJsonTree(text, { depth, faults = [], lastKeys = [] }) {
  const unescapeStep = (/** @type {string} */ step) => step.replaceAll("~1", "/").replaceAll("~0", "~");
  const paths = faults.map((pointer) => pointer.split("/").slice(1).map(unescapeStep));
  const root = parseJsonTree(text);
  const tree = element("div", "tree");
  if (!root.children?.length) {
    tree.append(drawValue(root));
    return tree;
  }

  const isLast = (/** @type {JsonNode} */ child) => lastKeys.includes(child.key);
  const first = root.children.filter((child) => !isLast(child));
  const last = root.children.filter(isLast);
  appendChildren(tree, first, depth - 1, paths);
  if (last.length > 0) {
    const rest = tree.appendChild(element("div", ""));
    const showRest = () => {
      fill(rest);
      appendChildren(rest, last, depth - 1, paths);
    };
    fill(rest, button("link leaf", showRest, `+ ${pluralize(last.length, "routine field")}`));
  }
  return tree;
}

/**
 * @param {Element} parent
 * @param {JsonNode[]} children
 * @param {number} depth
 * @param {string[][]} paths The steps from the parent to each fault.
 */
function appendChildren(parent, children, depth, paths) {
  appendInPages(parent, children, 100, (child) => {
    const onward = paths.filter(([step]) => step === child.key || step === "*").map((path) => path.slice(1));
    return drawMember(child, depth, onward);
  });
}

/**
 * @param {JsonNode} node
 * @param {number} depth
 * @param {string[][]} paths
 */
function drawMember(node, depth, paths) {
  const key = element("span", "key", `${node.key}: `);
  const faultClass = paths.some((path) => path.length === 0) ? " fault" : "";
  const children = node.children;
  const isShort = node.text.length <= MAX_INLINE_LENGTH && children?.every((child) => !child.children);
  if (!children?.length || (isShort && paths.every((path) => path.length === 0))) {
    return element("div", `leaf${faultClass}`, key, drawValue(node));
  }

  const preview = element("span", "preview", node.text.slice(0, 200));
  const size = element("span", "size", pluralize(children.length, node.text.startsWith("[") ? "item" : "field"));
  const details = element("details", "", element("summary", faultClass, key, size, preview));
  const drawChildren = () => {
    if (details.open && details.childElementCount === 1) {
      appendChildren(details.appendChild(element("div", "branch")), children, depth - 1, paths);
    }
  };
  details.open = depth > 0 || paths.length > 0;
  details.addEventListener("toggle", drawChildren);
  drawChildren();
  return details;
}

/** @param {JsonNode} node */
function drawValue(node) {
  if (!node.text.startsWith('"')) {
    return element("span", node.children ? "" : "number", node.text);
  }
  // Writing the string again turns escaped letters into the letters.
  const text = JSON.stringify(JSON.parse(node.text));
  const value = element("span", "string", text);
  if (text.length > MAX_STRING_LENGTH) {
    const showAll = button("link", () => fill(value, text), `… all ${pluralize(text.length - 2, "character")}`);
    fill(value, text.slice(0, MAX_STRING_LENGTH), showAll);
  }
  return value;
}
