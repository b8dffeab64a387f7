// An outline says what to show, as a tree of plain objects. The page is built from it and the search reads it, so the
// search covers all that is shown. Text from a run only ever becomes a text node, never markup.

// `fill` may be added to a node. It is called with the node's element, to add what is not text.
const node = (tag, className, ...children) => ({ tag, className, children: children.filter(Boolean) });

// It ignores case, and any run of spaces matches any other. It is null if there is nothing to search for.
function patternOf(search) {
  const escaped = search.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return escaped ? new RegExp(`(${escaped.replace(/\s+/g, "\\s+")})`, "iu") : null;
}

function holds(outline, pattern) {
  return typeof outline === "string" ? pattern.test(outline) : outline.children.some((child) => holds(child, pattern));
}

// The outline as an element, in which the pattern's matches are marked.
function built(outline, pattern = null) {
  const element = document.createElement(outline.tag);
  if (outline.className) element.className = outline.className;
  for (const child of outline.children) {
    if (typeof child !== "string") element.append(built(child, pattern));
    else if (!pattern) element.append(child);
    else child.split(pattern).forEach((text, at) => element.append(at % 2 ? built(node("mark", "", text)) : text));
  }
  outline.fill?.(element);
  return element;
}

function moveFocusTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}
