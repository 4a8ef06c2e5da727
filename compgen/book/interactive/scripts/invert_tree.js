// A tree whose nodes can be inverted, with the order and the matrix that it gives.
// data: { words, nodes }, where a node is { start, middle, end, inverted } and the root comes first.

function draw({ words, nodes }) {
  const initial = nodes.map((node) => node.inverted);
  const over = (start, end) => nodes.find((node) => node.start === start && node.end === end);

  /** The token in each slot of a span's output. */
  function orderOf(start, end) {
    const node = over(start, end);
    if (!node) return [start];
    const [left, right] = [orderOf(start, node.middle), orderOf(node.middle, end)];
    return node.inverted ? [...right, ...left] : [...left, ...right];
  }

  const heightOf = (start, end, node = over(start, end)) =>
    node ? 1 + Math.max(heightOf(start, node.middle), heightOf(node.middle, end)) : 0;
  const pitch = Math.max(56, 14 + 8 * Math.max(...words.map((word) => word.length)));
  const sourceLevel = 32 + 42 * heightOf(0, words.length);
  const slotLevel = sourceLevel + 96;
  const across = (place) => pitch * (place + 0.5);

  function placeOf(start, end, node = over(start, end)) {
    if (!node) return [across(start), sourceLevel - 13];
    const x = (placeOf(start, node.middle)[0] + placeOf(node.middle, end)[0]) / 2;
    return [x, sourceLevel - 13 - 42 * heightOf(start, end)];
  }

  const branches = nodes.map(({ start, middle, end }) => {
    const [[x, y], ...children] = [placeOf(start, end), placeOf(start, middle), placeOf(middle, end)];
    return make("path", { class: "line rule", d: children.map(([u, v]) => `M${x} ${y}Q${u} ${y} ${u} ${y + 42}V${v}`).join("") });
  });
  const links = words.map(() => make("path", { class: "line" }));
  const sources = words.map((word, index) => token("source", word, across(index), sourceLevel, pitch - 4));
  const slots = words.map((word) => token("source", word, 0, slotLevel, pitch - 4));
  const matrix = matrixView(words, "The permutation matrix", 30);
  const block = make("rect", { class: "outline", rx: 3 });
  const status = statusLine();
  matrix.element.append(block);

  const phrase = (start, end) => words.slice(start, end).join(" ");
  const handles = nodes.map((node) => {
    const handle = make("g", {
      transform: `translate(${placeOf(node.start, node.end)})`,
      "aria-label": `Invert ${phrase(node.start, node.middle)} / ${phrase(node.middle, node.end)}`,
      onpointerenter: () => point(node),
      onpointerleave: () => point(null),
    });
    handle.onfocus = () => point(node);
    handle.onblur = () => point(null);
    return pressable(handle, () => {
      node.inverted = !node.inverted;
      update();
      point(node);
    });
  });

  /** Light up the words under a node, and its block of the matrix. */
  function point(node) {
    const covers = (index) => Boolean(node) && node.start <= index && index < node.end;
    for (const row of [sources, links, slots]) row.forEach((part, index) => part.classList.toggle("lit", covers(index)));
    const size = node ? matrix.side * (node.end - node.start) : 0;
    const corner = node ? matrix.corner(orderOf(0, words.length).findIndex(covers), node.start) : {};
    set(block, { ...corner, width: size, height: size });
  }

  const slide = animator((places) => {
    const [top, bottom] = [sourceLevel + 13, slotLevel - 13];
    places.forEach((place, index) => {
      const [from, to, half] = [across(index), across(place), (top + bottom) / 2];
      set(slots[index], { transform: `translate(${to} ${slotLevel})` });
      set(links[index], { d: `M${from} ${top}C${from} ${half} ${to} ${half} ${to} ${bottom}` });
    });
    matrix.paint(words.map((_, slot) => places.map((place) => Math.max(0, 1 - Math.abs(place - slot)))));
  });

  function update() {
    const order = orderOf(0, words.length);
    nodes.forEach(({ inverted }, index) => {
      set(handles[index], { class: inverted ? "inverted" : "rule", "aria-pressed": inverted });
      fill(handles[index], make("circle", { r: 20, fill: "transparent" }), orientationSign(inverted, 13));
    });
    slide(words.map((_, index) => order.indexOf(index)));
    const turned = nodes.filter((node) => node.inverted);
    const crossings = sum(turned.map(({ start, middle, end }) => (middle - start) * (end - middle)));
    fill(
      status,
      make("p", {}, make("b", { class: "output" }, order.map((index) => words[index]).join(" "))),
      make("p", { class: "quiet" }, `The order is [${order.join(", ")}], with ${counted(crossings, "crossing")} from ${counted(turned.length, "inverted node")}.`),
    );
  }

  const setAll = (orientation) => () => {
    nodes.forEach((node, index) => (node.inverted = orientation(index)));
    update();
  };
  const numbers = words.map((_, slot) => label(across(slot), slotLevel + 25, slot, "small"));
  const parts = [branches, links, sources, slots, numbers, handles];
  update();
  return [
    make("p", { class: "hint" }, "Click a node to invert it. Its two phrases change places, and each stays in one piece."),
    make(
      "div",
      { class: "panels" },
      panel("Tree, source and slots", canvas(pitch * words.length, slotLevel + 34, "The tree", parts), "wide"),
      panel("Matrix: slots by tokens", matrix.element),
    ),
    make(
      "div",
      { class: "controls" },
      button("All straight", setAll(() => false)),
      button("All inverted", setAll(() => true)),
      button("Reset", setAll((index) => initial[index])),
    ),
    status,
  ];
}
