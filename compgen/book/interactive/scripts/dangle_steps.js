// DANGLE's decoding, step by step, with the source's encodings in it and in a Transformer.
// data: { words, tokens, chances, models }. A model has a name, and for each step and source word the `places`
// of the encodings on a plane, from 0 to 1, and their `moves` since the step before, relative to their norms.

/** For each dot, the offset of its label: the first of several that is clear of the dots and the earlier labels. */
function labelOffsets(dots, words) {
  const taken = dots.map(([x, y]) => ({ x, y, width: 10, height: 10 }));
  const overlap = (one, other) =>
    Math.max(0, (one.width + other.width) / 2 - Math.abs(one.x - other.x)) *
    Math.max(0, (one.height + other.height) / 2 - Math.abs(one.y - other.y));
  return dots.map(([x, y], index) => {
    const width = 8 * words[index].length;
    const aside = width / 2 + 8;
    const offsets = [[0, -14], [0, 14], [aside, 0], [-aside, 0], [aside, -12], [-aside, 12], [aside, 12], [-aside, -12]];
    const boxes = offsets.map(([right, down]) => ({ x: x + right, y: y + down, width, height: 15 }));
    const costs = boxes.map((box) => sum(taken.map((other) => overlap(box, other))));
    const best = costs.indexOf(Math.min(...costs));
    taken.push(boxes[best]);
    return offsets[best];
  });
}

/** One model's plane, and under it a bar for each word's move. `largest` is the move that fills a bar. */
function encodingsView({ name, places, moves }, words, largest) {
  const [width, height, floor, tall] = [320, 210, 296, 44];
  const kind = name === "DANGLE" ? "dangle" : "plain";
  const pixels = places.map((step) => step.map(([x, y]) => [40 + (width - 80) * x, 24 + (height - 48) * y]));
  const pitch = width / words.length;
  const trails = words.map(() => make("path", { class: `line ${kind}`, style: "stroke: var(--colour); opacity: 0.85" }));
  const dots = words.map(() => make("circle", { class: "dot source solid", r: 4.5 }));
  const names = words.map((word) => set(label(0, 0, word), { stroke: "#f7f8fa", "stroke-width": 3, "paint-order": "stroke" }));
  const bars = words.map((_, index) => make("rect", { class: `solid ${kind}`, x: pitch * (index + 0.25), width: pitch / 2, rx: 2 }));
  const readings = words.map((_, index) => label(pitch * (index + 0.5), 0, "", "move small"));
  const element = canvas(
    width,
    floor + 22,
    `The source's encodings in ${name}`,
    make("rect", { width, height, rx: 6, fill: "#f7f8fa" }),
    [trails, dots, names, bars, readings],
    label(0, height + 16, "Move since the step before, as a share of the norm", "small start"),
    make("path", { class: "line", d: `M0 ${floor}H${width}` }),
    words.map((word, index) => label(pitch * (index + 0.5), floor + 12, word, "small")),
  );

  let now = 0;
  const glide = animator((numbers) =>
    words.forEach((_, index) => {
      const [x, y, right, down, bar] = numbers.slice(5 * index);
      set(trails[index], { d: `M${[...pixels.slice(0, now).map((step) => step[index]), [x, y]].join("L")}` });
      set(dots[index], { cx: x, cy: y });
      set(names[index], { x: x + right, y: y + down });
      set(bars[index], { y: floor - bar, height: bar });
      set(readings[index], { y: floor - bar - 8 });
    }),
  );
  function show(step) {
    now = step;
    const offsets = labelOffsets(pixels[step], words);
    moves[step].forEach((move, index) => (readings[index].textContent = step ? `${Math.round(100 * move)}%` : ""));
    glide(words.flatMap((_, index) => [...pixels[step][index], ...offsets[index], (tall * moves[step][index]) / largest]));
  }
  return { element: set(panel(name, element), { "data-model": name }), show };
}

function draw({ words, tokens, chances, models }) {
  const largest = Math.max(0.01, ...models.flatMap((model) => model.moves.flat()));
  const views = models.map((model) => encodingsView(model, words, largest));
  const [context, status] = [make("div", { class: "context chips", style: "margin-bottom: 8px" }), statusLine("above")];

  function show(step) {
    const prefix = ["START", ...tokens.slice(0, -1)].map((word) => chip("target", word));
    const toCome = prefix.splice(step + 1).map((part) => set(part, { style: "visibility: hidden" })); // keeps the height
    fill(context, words.map((word) => chip("source", word)), prefix, chip("dangle lit", "[PH]"), toCome);
    views.forEach((view) => view.show(step));
    const moves = models.find((model) => model.name === "DANGLE").moves[step];
    const furthest = words[moves.indexOf(Math.max(...moves))];
    fill(
      status,
      make("b", {}, `Step ${step + 1} of ${tokens.length}. `),
      "DANGLE writes ",
      chip("written target", tokens[step]),
      ` with probability ${chances[step].toFixed(2)}. `,
      step ? `Reading “${tokens[step - 1]}” has moved “${furthest}” the most.` : "So far the prefix is only START.",
    );
  }

  const controls = stepper(tokens.length - 1, show);
  controls.go(0);
  return [
    make("p", { class: "hint" }, "Step through the output. Each dot is a source word’s encoding, on that model’s first two principal components."),
    controls.element,
    title("DANGLE’s context: source, prefix and placeholder"),
    context,
    status,
    make("div", { class: "panels" }, views.map((view) => view.element)),
  ];
}
