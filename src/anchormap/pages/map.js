// A map of points on a canvas, which mouse, touch and keyboard can zoom, pan and pick from. It knows nothing of what
// the points are. A `point` is a place in `x` and `y`, where null leaves it out. A `view` is [left, right, bottom, top].
//
//   const map = new PointMap(canvas, { x, y, nameOf, onPick, onView });
//   map.update({ colours, labels, badges, rings, view });
//
// `colours` has [red, green, blue] or null (grey) for each point. `labels` lists the points to name where there is
// room, the first first. `badges` are { x, y, text }, and `rings` { point, radius }. A view of null is the whole.
// A tool such as a lasso sets `onDrag(path, isDone)`, which takes drags over from panning, and asks `within(path)`.
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
// Okabe and Ito's, as in the figures.
const KIND_COLOURS = [[0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167], [230, 159, 0], [86, 180, 233], [51, 34, 136], [153, 153, 51]];

function shade(share) {
  const place = Math.min(Math.max(share || 0, 0), 1) * (VIRIDIS.length - 1);
  const low = Math.min(Math.floor(place), VIRIDIS.length - 2);
  return VIRIDIS[low].map((part, at) => Math.round(part + (place - low) * (VIRIDIS[low + 1][at] - part)));
}

// Colours that span the central 98% of the values, with the ends and the CSS gradient for a legend.
function colourScale(values) {
  const ordered = Float64Array.from(values.filter((value) => value !== null)).sort();
  const [low, high] = [0.01, 0.99].map((share) => ordered[Math.round(share * (ordered.length - 1))] ?? 0);
  const gradient = `linear-gradient(to right, ${VIRIDIS.map((colour) => `rgb(${colour})`)})`;
  return { low, high, gradient, colours: values.map((value) => (value === null ? null : shade((value - low) / (high - low)))) };
}

class PointMap {
  static GREY = [200, 207, 214];
  static INK = "#1c2733";
  // In pixels: how near a pick must be, and how far a press may slip and still be one.
  static REACH = 16;
  static SLIP = 5;
  static MOST_ZOOM = 1000;
  static MOST_LABELS = 400;

  colours = [];
  labels = [];
  badges = [];
  rings = [];
  onDrag = null;
  #pointers = new Map();
  #path = [];
  #isGesture = false;
  #frame;
  #settling;

  constructor(canvas, { x, y, nameOf = () => "", onPick = () => {}, onView = () => {} }) {
    Object.assign(this, { canvas, x, y, nameOf, onPick, onView });
    this.points = Int32Array.from(x.keys()).filter((point) => x[point] !== null && y[point] !== null);
    this.whole = [x, y].flatMap((axis) => {
      const [low, high] = [Math.min, Math.max].map((end) => this.points.reduce((best, point) => end(best, axis[point]), axis[this.points[0]] ?? 0));
      return [low - 0.05 * (high - low || 1), high + 0.05 * (high - low || 1)];
    });
    this.#setView(null);
    canvas.tabIndex = 0;
    for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel", "wheel", "keydown", "focus", "blur"]) canvas.addEventListener(type, this, { passive: false });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  get isWhole() {
    return this.view === this.whole;
  }

  update({ view, ...looks }) {
    Object.assign(this, looks);
    if (view !== undefined) this.#setView(view);
    this.#redraw();
  }

  // The function from a place on the map to pixels.
  projection() {
    const [[left, right, bottom, top], { clientWidth, clientHeight }] = [this.view, this.canvas];
    return (x, y) => [(clientWidth * (x - left)) / (right - left), (clientHeight * (top - y)) / (top - bottom)];
  }

  pointAt([left, top], reach = PointMap.REACH) {
    const project = this.projection();
    let [found, least] = [undefined, reach ** 2];
    for (const point of this.points) {
      const [across, down] = project(this.x[point], this.y[point]);
      const squared = (across - left) ** 2 + (down - top) ** 2;
      if (squared < least) [found, least] = [point, squared];
    }
    return found;
  }

  // The points inside a polygon of pixels, by the even-odd rule.
  within(path) {
    const [project, edgesAt] = [this.projection(), new Map()];
    // A point is set only against the few edges that reach its line of pixels.
    path.forEach(([x1, y1], at) => {
      const [x0, y0] = path.at(at - 1);
      for (let line = Math.floor(Math.min(y0, y1)); line <= Math.max(y0, y1); line++) edgesAt.set(line, [...(edgesAt.get(line) ?? []), [x0, y0, x1, y1]]);
    });
    return this.points.filter((point) => {
      const [x, y] = project(this.x[point], this.y[point]);
      const crosses = ([x0, y0, x1, y1]) => y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
      return edgesAt.get(Math.floor(y))?.filter(crosses).length % 2;
    });
  }

  // Magnifies about a pixel, and then shifts by so many. The view never leaves the whole.
  move(factor, about = this.#centre(), shift = [0, 0]) {
    const sizes = [this.canvas.clientWidth, this.canvas.clientHeight];
    const view = [0, 1].flatMap((axis) => {
      const [[low, high], [least, most]] = [this.view, this.whole].map((each) => each.slice(2 * axis, 2 * axis + 2));
      const span = Math.min(Math.max((high - low) / factor, (most - least) / PointMap.MOST_ZOOM), most - least);
      const [from, to] = [about[axis], about[axis] + shift[axis]].map((pixel) => (axis ? 1 - pixel / sizes[1] : pixel / sizes[0]));
      const start = Math.max(Math.min(low + from * (high - low) - to * span, most - span), least);
      return [start, start + span];
    });
    this.update({ view: view[1] - view[0] > 0.999 * (this.whole[1] - this.whole[0]) ? null : view });
    // Browsers limit how often an address may change, so the owner hears only where the view comes to rest.
    this.#settling = setTimeout(() => this.onView(this.isWhole ? null : this.view), 120);
  }

  #centre() {
    return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
  }

  #setView(view) {
    clearTimeout(this.#settling);
    this.view = view ?? this.whole;
    // One finger scrolls the page until there is something to pan.
    this.canvas.style.touchAction = this.isWhole && !this.onDrag ? "pan-y" : "none";
  }

  #redraw() {
    this.#frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.#frame = undefined;
    const { canvas } = this;
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    const [pen, project, sharpness] = [canvas.getContext("2d"), this.projection(), 2];
    Object.assign(canvas, { width: sharpness * canvas.clientWidth, height: sharpness * canvas.clientHeight });
    const zoom = (this.whole[1] - this.whole[0]) / (this.view[1] - this.view[0]);
    const radius = Math.min(Math.max((100 * zoom) / Math.sqrt(this.points.length), 0.8), 3.5);
    pen.putImageData(this.#dots(pen, sharpness * radius), 0, 0);
    pen.scale(sharpness, sharpness);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    const circle = ([left, top], size, style) => {
      Object.assign(pen, style).beginPath();
      pen.arc(left, top, size, 0, 7);
      if (style.fillStyle) pen.fill();
      pen.stroke();
    };
    const badges = this.badges.map(({ x, y, text }) => {
      const [left, top] = project(x, y);
      circle([left, top], 9, { fillStyle: "#ffffffd9", strokeStyle: PointMap.INK, lineWidth: 1 });
      Object.assign(pen, { fillStyle: PointMap.INK }).fillText(text, left, top);
      return [left - 9, top - 9, left + 9, top + 9];
    });
    for (const { point, radius: size } of this.rings) circle(project(this.x[point], this.y[point]), size, { strokeStyle: "#d00000", lineWidth: 2 });
    this.named = this.#write(pen, project, badges);
    if (canvas.matches(":focus-visible")) circle(this.#centre(), PointMap.REACH, { strokeStyle: PointMap.INK, lineWidth: 1 });
  }

  // Dots are written as pixels: a path for each would be too slow to follow a drag of 100,000.
  #dots(pen, radius) {
    const [{ width, height }, [left, right, bottom, top], reach] = [this.canvas, this.view, Math.ceil(radius)];
    const image = pen.createImageData(width, height);
    const [pixels, stamp] = [new Uint32Array(image.data.buffer), []];
    for (let down = -reach; down <= reach; down++) for (let across = -reach; across <= reach; across++) if (Math.hypot(across, down) <= radius) stamp.push(down * width + across);
    for (const isKnown of [false, true]) {
      for (const point of this.points) {
        if (Boolean(this.colours[point]) !== isKnown) continue;
        const across = Math.round((width * (this.x[point] - left)) / (right - left));
        const down = Math.round((height * (top - this.y[point])) / (top - bottom));
        if (across < reach || across >= width - reach || down < reach || down >= height - reach) continue;
        const colour = this.colours[point] ?? PointMap.GREY;
        const [ink, centre] = [0xff000000 | (colour[2] << 16) | (colour[1] << 8) | colour[0], down * width + across];
        for (let at = 0; at < stamp.length; at++) pixels[centre + stamp[at]] = ink;
      }
    }
    return image;
  }

  // Names each point of `labels` that is in view, on a side where it covers no other name. Returns those named.
  #write(pen, project, taken) {
    const [{ clientWidth, clientHeight }, named] = [this.canvas, []];
    const isInView = ([left, top, right = left, bottom = top]) => left >= 0 && top >= 0 && right <= clientWidth && bottom <= clientHeight;
    const isFree = (box) => isInView(box) && taken.every((other) => box[0] > other[2] || box[2] < other[0] || box[1] > other[3] || box[3] < other[1]);
    Object.assign(pen, { fillStyle: PointMap.INK, strokeStyle: "#ffffffd9", lineWidth: 2.5 });
    for (const point of this.labels.filter((each) => isInView(project(this.x[each], this.y[each]))).slice(0, PointMap.MOST_LABELS)) {
      const [[left, top], letters] = [project(this.x[point], this.y[point]), [...this.nameOf(point)]];
      const text = letters.length > 28 ? `${letters.slice(0, 27).join("")}…` : letters.join("");
      const half = pen.measureText(text).width / 2 + 1;
      const sides = [[left + half + 4, top], [left - half - 4, top], [left, top - 10], [left, top + 11]];
      const box = sides.map(([x, y]) => [x - half, y - 6, x + half, y + 6]).find(isFree);
      if (!box) continue;
      for (const paint of ["strokeText", "fillText"]) pen[paint](text, box[0] + half, box[1] + 6);
      taken.push(box, [left - 3, top - 3, left + 3, top + 3]);
      named.push(point);
    }
    return named;
  }

  handleEvent(event) {
    const pixel = [event.offsetX, event.offsetY];
    if (event.type === "pointerdown") this.#press(event, pixel);
    else if (event.type === "pointermove") this.#drag(event, pixel);
    else if (event.type.startsWith("pointer")) this.#release(event, pixel);
    else if (event.type === "keydown") this.#key(event);
    else if (event.type !== "wheel") this.#redraw();
    // A plain wheel scrolls the page, unless the reader has clicked the map. A touchpad's pinch comes with Ctrl.
    else if (event.ctrlKey || event.metaKey || document.activeElement === this.canvas) {
      event.preventDefault();
      this.move(2 ** (-Math.max(Math.min(event.deltaY * (event.deltaMode ? 30 : 1), 50), -50) / 100), pixel);
    }
  }

  #press(event, pixel) {
    if (event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, pixel);
    [this.#path, this.#isGesture] = this.#pointers.size > 1 ? [[], true] : [[pixel], false];
  }

  #drag({ pointerId }, pixel) {
    const last = this.#pointers.get(pointerId);
    if (!last) {
      const point = this.pointAt(pixel);
      this.canvas.title = point === undefined ? "" : this.nameOf(point);
      return;
    }
    const apart = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);
    this.#isGesture ||= apart(pixel, last) > PointMap.SLIP;
    if (!this.#isGesture) return;
    const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    this.#pointers.set(pointerId, pixel);
    // A pinch draws nothing, even once one finger has left.
    if (this.#path.length) this.#path.push(pixel);
    const shift = [0, 1].map((axis) => pixel[axis] - last[axis]);
    if (other) this.move((apart(pixel, other) || 1) / (apart(last, other) || 1), [0, 1].map((axis) => (last[axis] + other[axis]) / 2), shift.map((each) => each / 2));
    else if (this.onDrag) this.onDrag(this.#path, false);
    else this.move(1, last, shift);
  }

  #release({ pointerId, type }, pixel) {
    if (!this.#pointers.delete(pointerId) || type === "pointercancel") return;
    if (!this.#isGesture) this.#pick(this.pointAt(pixel));
    else if (!this.#pointers.size) this.onDrag?.(this.#path, true);
  }

  #pick(point) {
    if (point !== undefined) this.onPick(point);
  }

  #key(event) {
    const pan = (across, down) => () => this.move(1, undefined, [40 * across, 40 * down]);
    const zoom = (factor) => () => this.move(factor);
    const actions = {
      ArrowLeft: pan(1, 0),
      ArrowRight: pan(-1, 0),
      ArrowUp: pan(0, 1),
      ArrowDown: pan(0, -1),
      "+": zoom(1.5),
      "=": zoom(1.5),
      "-": zoom(1 / 1.5),
      0: zoom(0),
      Enter: () => this.#pick(this.pointAt(this.#centre(), Infinity)),
    };
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }
}
