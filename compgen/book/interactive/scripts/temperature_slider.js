// A Gumbel-softmax sample of a tree at any temperature, beside the hard sample that it approaches.
// data: { words, draws }. A draw maps "start,end" to the noisy score of each rule: splits in order, straight first.

function softmax(scores, temperature) {
  const weights = scores.map((score) => Math.exp((score - Math.max(...scores)) / temperature));
  return weights.map((weight) => weight / sum(weights));
}

const oneHot = (scores) => scores.map((_, rule) => Number(rule === scores.indexOf(Math.max(...scores))));

/** The matrix (slot, token) of a span, if each span's rules have the shares `sharesOf(start, end)`. */
function expectedPermutation(start, end, sharesOf, known = {}) {
  if (end - start === 1) return [[1]];
  if (known[[start, end]]) return known[[start, end]];
  const matrix = range(start, end).map(() => Array(end - start).fill(0));
  sharesOf(start, end).forEach((share, rule) => {
    const [middle, inverted] = [start + 1 + Math.floor(rule / 2), rule % 2];
    const add = (part, top, left) =>
      part.forEach((row, slot) => row.forEach((value, column) => (matrix[top + slot][left + column] += share * value)));
    add(expectedPermutation(start, middle, sharesOf, known), inverted ? end - middle : 0, 0);
    add(expectedPermutation(middle, end, sharesOf, known), inverted ? 0 : middle - start, middle - start);
  });
  return (known[[start, end]] = matrix);
}

function draw({ words, draws }) {
  let drawn = 0;
  const slider = make("input", { type: "range", min: -2, max: 1, step: 0.02, value: 0, "aria-label": "Temperature", oninput: update });
  const reading = make("b", { style: "min-width: 5.6em; white-space: nowrap" });
  const relaxed = matrixView(words, "The relaxed sample");
  const hard = matrixView(words, "The hard sample");
  const status = statusLine();

  const [pitch, floor, tall] = [54, 150, 128];
  const ruleAt = (rule) => pitch * (1 + Math.floor(rule / 2)) + (rule % 2 ? 11 : -11);
  const rules = range(0, 2 * (words.length - 1));
  const kindOf = (rule) => (rule % 2 ? "inverted" : "rule");
  const bars = rules.map((rule) => make("rect", { class: `share solid ${kindOf(rule)}`, x: ruleAt(rule) - 9, width: 18, rx: 2 }));
  const winner = label(0, 0, "", "small");
  const chart = canvas(
    pitch * words.length,
    floor + 54,
    "The shares of the root's rules",
    [0, 0.5, 1].map((share) => [
      make("path", { d: `M24 ${floor - tall * share}H${pitch * words.length}`, stroke: share ? "#eee" : "#999" }),
      label(19, floor - tall * share, share, "small end"),
    ]),
    bars,
    winner,
    rules.map((rule) => make("g", { class: kindOf(rule), transform: `translate(${ruleAt(rule)} ${floor + 13})` }, orientationSign(rule % 2, 8))),
    words.map((word, index) => token("source", word, pitch * (index + 0.5), floor + 40, pitch - 4)),
  );

  function update() {
    const temperature = 10 ** slider.valueAsNumber;
    const soft = (start, end) => softmax(draws[drawn][[start, end]], temperature);
    const sharp = (start, end) => oneHot(draws[drawn][[start, end]]);
    const [blend, sample] = [soft, sharp].map((sharesOf) => expectedPermutation(0, words.length, sharesOf));
    relaxed.paint(blend);
    hard.paint(sample);

    const [shares, best] = [soft(0, words.length), sharp(0, words.length).indexOf(1)];
    shares.forEach((share, rule) => set(bars[rule], { y: floor - tall * share, height: tall * share }));
    set(winner, { x: ruleAt(best), y: floor - tall * shares[best] - 10 }).textContent = shares[best].toFixed(2);
    reading.textContent = `τ = ${temperature.toFixed(temperature < 0.1 ? 3 : 2)}`;
    set(slider, { "aria-valuetext": reading.textContent });

    const order = sample.map((row) => row.indexOf(1));
    const agreement = sum(order.map((column, slot) => blend[slot][column])) / words.length;
    fill(
      status,
      `Draw ${drawn + 1} of ${draws.length} gives the hard sample `,
      make("b", {}, order.map((column) => words[column]).join(" ")),
      ` at every temperature. The relaxed sample has ${Math.round(100 * agreement)}% of its weight on the same cells.`,
    );
  }

  function redraw() {
    drawn = (drawn + 1) % draws.length;
    update();
  }

  const matrices = [make("div", { class: "relaxed" }, title("Relaxed sample"), relaxed.element), make("div", { class: "hard" }, title("Hard sample"), hard.element)];
  update();
  return [
    make("p", { class: "hint" }, "Lower the temperature, and the rule with the highest noisy score takes all of its span’s share."),
    make("div", { class: "controls" }, reading, slider, button("Other noise", redraw)),
    make("div", { class: "panels" }, panel("Shares of the root’s rules", chart), make("div", { class: "panel pair" }, matrices)),
    status,
  ];
}
