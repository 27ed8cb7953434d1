// Pans and zooms a group inside an SVG element.

class Camera {
  static READABLE = 0.75;

  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene, x: 0, y: 0, scale: 1, dragged: false });
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
  }

  place(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  }

  pan(dx, dy) {
    this.place(this.x + dx, this.y + dy);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const scale = Math.min(4, Math.max(0.005, this.scale * factor));
    const change = scale / this.scale;
    this.place(x - (x - this.x) * change, y - (y - this.y) * change, scale);
  }

  /** Show all of a drawing, or its top if that would take a scale below `least`. */
  fit({ width, height, boxes }, least = 0) {
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.max(least, Math.min(1.15, this.scaleToFit({ width, height })));
    const tooWide = width * scale > clientWidth + 1 && boxes.length;
    const steps = boxes.filter((box) => box.node.kind !== "overhead");
    const top = steps.reduce((best, box) => (box.y < best.y ? box : best), boxes[0]);
    const middle = tooWide ? top.x + top.width / 2 : width / 2;
    const y = Math.max(0, (clientHeight - height * scale) / 2);
    this.place(clientWidth / 2 - middle * scale, y, scale);
  }

  centre({ x, y, width, height }) {
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.max(this.scale, Camera.READABLE);
    const top = Math.max(20, (clientHeight - height * scale) / 2);
    this.place(clientWidth / 2 - (x + width / 2) * scale, top - y * scale, scale);
  }

  /** Pan as little as it takes to show all of a box, or its top left if it is too large. */
  keepInSight({ x, y, width, height }) {
    const shift = (start, size, room) => Math.max(8 - start, Math.min(0, room - 8 - start - size));
    const { canvas, scale } = this;
    this.pan(
      shift(this.x + x * scale, width * scale, canvas.clientWidth),
      shift(this.y + y * scale, height * scale, canvas.clientHeight),
    );
  }

  scaleToFit({ width, height }) {
    return Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height);
  }

  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 20 : 1;
    if (!event.ctrlKey && !event.metaKey) return this.pan(-event.deltaX * unit, -event.deltaY * unit);
    const { left, top } = this.canvas.getBoundingClientRect();
    const step = Math.max(-25, Math.min(25, event.deltaY * unit));
    this.zoom(Math.exp(-step / 100), event.clientX - left, event.clientY - top);
  }

  onPress(press) {
    if (press.button) return;
    const { x, y } = this;
    const done = new AbortController();
    this.dragged = false;
    addEventListener("pointermove", ({ clientX, clientY }) => {
      const [dx, dy] = [clientX - press.clientX, clientY - press.clientY];
      this.dragged ||= Math.hypot(dx, dy) > 4;
      if (this.dragged) this.place(x + dx, y + dy);
    }, { signal: done.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, () => done.abort(), { signal: done.signal });
    }
  }

  onKey(event) {
    const page = this.canvas.clientHeight * 0.8;
    const move = {
      ArrowUp: [0, 60], ArrowDown: [0, -60], ArrowLeft: [60, 0], ArrowRight: [-60, 0],
      PageUp: [0, page], PageDown: [0, -page],
    }[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    if (event.ctrlKey || event.metaKey || !(move || factor)) return;
    event.preventDefault();
    if (move) this.pan(...move);
    else this.zoom(factor);
  }
}
