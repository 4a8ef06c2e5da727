// What the interactive figures share. Each figure's own file defines `draw(data)`, which gives its elements.

const SVG_TAGS = new Set(["svg", "g", "rect", "circle", "path", "text"]);

/** An element. An attribute `onEVENT` is a listener, and a string among the children is always plain text. */
function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.append(...children.flat(Infinity));
  return set(element, attributes);
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  return element;
}

const fill = (element, ...children) => element.replaceChildren(...children.flat(Infinity));
const range = (start, end) => Array.from({ length: end - start }, (_, index) => start + index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const between = (from, to, share) => from + (to - from) * share;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const chip = (kind, text) => make("span", { class: `chip ${kind}` }, text);
const label = (x, y, text, kind = "") => make("text", { x, y, class: kind }, text);
const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const title = (text) => make("p", { class: "title" }, text);
const panel = (heading, content, kind = "") => make("div", { class: `panel ${kind}` }, title(heading), content);
const statusLine = (kind = "") => make("div", { class: `status ${kind}`, role: "status" });

/** A drawing that shrinks to fit its panel, and grows only a little. */
function canvas(width, height, description, ...children) {
  const style = `width: 100%; max-width: ${1.2 * width}px`;
  return make("svg", { viewBox: `0 0 ${width} ${height}`, style, role: "group", "aria-label": description }, children);
}

/** A word in a box whose middle is at (x, y). */
function token(kind, word, x, y, width) {
  const box = make("rect", { class: "tinted", x: -width / 2, y: -13, width, height: 26, rx: 4 });
  return make("g", { class: kind, transform: `translate(${x} ${y})` }, box, label(0, 0, word));
}

/** The signs of the direct and the skew sum, drawn because many fonts lack them. */
function orientationSign(inverted, radius) {
  const arm = 0.55 * radius;
  return [
    make("circle", { class: "ringed", r: radius }),
    make("path", { class: "outline", d: `M${-arm} 0H${arm}` + (inverted ? "" : `M0 ${-arm}V${arm}`) }),
  ];
}

/** Let a part of a drawing be pressed, by pointer or by keyboard. */
function pressable(element, action) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  };
  return set(element, { role: "button", tabindex: 0, onclick: action, onkeydown });
}

/** Gives a function that moves a list of numbers smoothly to new values, and calls `paint` on the way. */
function animator(paint) {
  let shown, frame;
  return (goal) => {
    cancelAnimationFrame(frame);
    if (!shown || matchMedia("(prefers-reduced-motion: reduce)").matches) return paint((shown = goal));
    const [from, began] = [shown, performance.now()];
    const advance = () => {
      const time = Math.min(1, (performance.now() - began) / 420);
      paint((shown = goal.map((value, index) => between(from[index], value, time * time * (3 - 2 * time)))));
      if (time < 1) frame = requestAnimationFrame(advance);
    };
    advance();
  };
}

/** Back, Next, Play and a slider, for the steps from 0 to `last`. `show` draws one. */
function stepper(last, show) {
  let timer = null;
  const slider = make("input", { type: "range", min: 0, max: last, value: 0, "aria-label": "Step" });
  const now = () => slider.valueAsNumber;
  const [back, next] = [button("Back", () => go(now() - 1)), button("Next", () => go(now() + 1))];
  const play = set(button("Play", () => (timer ? pause() : run())), { style: "width: 4.6em" });

  function move(step) {
    slider.value = step; // the slider keeps it within bounds
    set(back, { "aria-disabled": now() === 0 });
    set(next, { "aria-disabled": now() === last });
    show(now());
  }
  function pause() {
    clearInterval(timer);
    [timer, play.textContent] = [null, "Play"];
  }
  function run() {
    play.textContent = "Pause";
    timer = setInterval(() => {
      move(now() + 1);
      if (now() === last) pause();
    }, 1100);
    move(now() === last ? 0 : now() + 1);
  }
  function go(step) {
    pause();
    move(step);
  }
  set(slider, { oninput: () => go(now()) });
  return { element: make("div", { class: "controls" }, back, next, play, slider), go, now };
}

/** A matrix (slot, token) of numbers from 0 to 1. `corner` is where its first cell begins. */
function matrixView(words, description, side = 26) {
  const [left, size] = [18, side * words.length];
  const cells = words.map((_, slot) =>
    words.map((_, column) => {
      const place = { x: left + side * column + 1, y: side * slot + 1, width: side - 2, height: side - 2 };
      return make("rect", { class: "cell source solid", rx: 2, ...place });
    }),
  );
  const slanted = (word, column) =>
    set(label(0, 0, word, "small end"), { transform: `translate(${left + side * (column + 0.6)} ${size + 8}) rotate(-50)` });
  const element = canvas(
    left + size,
    size + 14 + 5.5 * Math.max(...words.map((word) => word.length)),
    description,
    make("rect", { x: left, width: size, height: size, rx: 3, fill: "#f4f6f8" }),
    cells,
    words.map((word, index) => [label(6, side * (index + 0.5), index, "small"), slanted(word, index)]),
  );
  const paint = (matrix) =>
    cells.forEach((row, slot) => row.forEach((cell, column) => set(cell, { "fill-opacity": matrix[slot][column] })));
  return { element, paint, corner: (slot, column) => ({ x: left + side * column, y: side * slot }), side };
}

/** Put a live figure in the place of each still picture of this name that is on the page. */
function mount(name, draw, styles) {
  const selector = `.compgen-figure[data-figure="${name}"]`;
  const own = document.currentScript?.closest(selector);
  for (const root of own ? [own] : document.querySelectorAll(selector)) {
    if (root.shadowRoot) continue;
    const figure = make("div", { class: "figure" }, draw(JSON.parse(root.dataset.values)));
    // A key that is pressed in a figure is no shortcut of the notebook or of the site's search.
    for (const type of ["keydown", "keypress", "keyup"]) figure.addEventListener(type, (event) => event.stopPropagation());
    root.attachShadow({ mode: "open" }).append(make("style", {}, styles), figure, root.querySelector("img"));
  }
}
