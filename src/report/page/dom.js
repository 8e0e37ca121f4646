// Builds elements. Strings only ever become text nodes, so captured text cannot become markup.

/** @typedef {Node | string | null | false} Child A child that is `null` or `false` is left out. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) {
    made.className = className;
  }
  fill(made, ...children);
  return made;
}

/**
 * Replaces the children of `parent`.
 * @param {Element} parent
 * @param {...Child} children
 */
function fill(parent, ...children) {
  parent.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} className
 * @param {() => void} onClick
 * @param {...Child} children
 */
function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/**
 * Appends the first `pageSize` of `items` to `parent`, and then a button that appends the next.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {number} pageSize
 * @param {(item: T, position: number) => Node} draw
 * @param {number} start
 */
function appendInPages(parent, items, pageSize, draw, start = 0) {
  const end = start + pageSize;
  parent.append(...items.slice(start, end).map((item, offset) => draw(item, start + offset)));
  if (end < items.length) {
    const showMore = () => {
      more.remove();
      appendInPages(parent, items, Math.max(pageSize, 100), draw, end);
    };
    const more = button("link more", showMore, `Show more (${formatCount(items.length - end)} left)`);
    parent.append(more);
  }
}

/**
 * Fills a `details` element with a heading and a list, or hides it if the list is empty.
 * @param {HTMLElement} details
 * @param {string} heading
 * @param {string[]} lines
 */
function fillFoldedList(details, heading, lines) {
  details.hidden = lines.length === 0;
  fill(details, element("summary", "", heading), element("ul", "", ...lines.map((line) => element("li", "", line))));
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
function pluralize(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} fraction */
function percent(fraction) {
  return `${(100 * fraction).toFixed(3)}%`;
}
