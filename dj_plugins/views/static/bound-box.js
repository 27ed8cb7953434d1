// The box in which a bound is typed, and the values that a recipe takes for one.

const SIZE_UNITS = "kmgtp";

const isUnlimited = (bound) => bound === null || Math.abs(bound) >= 2 ** 53;

/** Why the recipe would refuse this value of a parameter, if it would. */
function objection(params, name, value) {
  if (boundOf({ ...params[name], now: value }) === null) return "";
  const { whole: wholeOnly, isSize, ge, gt, le, lt } = params[name];
  const other = (from, to) => (name.startsWith(from) && boundOf(params[name.replace(from, to)] ?? {})) ?? false;
  const [least, most] = [other("max_", "min_"), other("min_", "max_")];
  const shown = (bound) => boundText(params[name], bound);
  if (!Number.isFinite(value)) return isSize ? "give a size, such as 512, 124KB or 1.5GB" : "give a number";
  if (wholeOnly && !Number.isInteger(value)) return "give a whole number";
  if (least !== false && value < least) return `it is below the minimum, ${shown(least)}`;
  if (most !== false && value > most) return `it is above the maximum, ${shown(most)}`;
  if (value < ge || value <= gt) return `it must be ${gt === undefined ? `${ge} or more` : `above ${gt}`}`;
  if (value > le || value >= lt) return `it must be ${lt === undefined ? `${le} or less` : `below ${lt}`}`;
  return "";
}

/** The number that a text stands for, or NaN. Sizes are read as in a recipe, where a KB is 1024. */
function parsedBound({ isSize }, text) {
  const plain = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text) ? text.replaceAll(",", "") : text;
  const size = isSize && /^(\d+\.?\d*|\.\d+)\s*(?:([kmgtp])i?b?|b)$/.exec(plain.toLowerCase());
  if (size) return Math.floor(size[1] * 1024 ** (size[2] ? SIZE_UNITS.indexOf(size[2]) + 1 : 0));
  return plain ? Number(plain) : NaN;
}

function boundText({ isSize }, value) {
  if (isUnlimited(value)) return "";
  const power = isSize && value ? [5, 4, 3, 2, 1].find((p) => value % 1024 ** p === 0) : 0;
  return power ? `${value / 1024 ** power}${SIZE_UNITS[power - 1].toUpperCase()}B` : `${value}`;
}

/** The counts follow each key. While the entry is refused, the bound is what it was before it. */
class BoundBox {
  /** `propose` tries a value and returns what is wrong with it. `onRefusal` is told that. */
  constructor(name, param, propose, onRefusal) {
    Object.assign(this, { param, propose, onRefusal, before: param.now, typing: false });
    this.input = html("input", {
      name,
      inputmode: param.isSize ? "text" : "decimal",
      placeholder: "none",
      beforeinput: () => this.onBeforeInput(),
      input: () => this.onInput(),
      keydown: (event) => this.onKey(event),
      blur: () => this.finish(),
    });
    this.element = html("label", {}, html("code", {}, name), this.input);
  }

  onBeforeInput() {
    const { value, selectionStart, selectionEnd } = this.input;
    const replacesAll = value && selectionEnd - selectionStart === value.length;
    if (!this.typing || replacesAll) this.before = this.param.now;
  }

  onInput() {
    const [text, { param }] = [this.input.value.trim(), this];
    this.typing = true;
    const problem = this.propose(!text && isUnlimited(param.value) ? param.value : parsedBound(param, text));
    if (!problem) return;
    this.propose(this.before);
    this.onRefusal(`${problem}; it stays ${isUnlimited(param.now) ? "unset" : boundText(param, param.now)}`);
  }

  onKey({ key }) {
    if (key === "Escape" && this.typing) this.propose(this.before);
    if (key === "Escape" || key === "Enter") this.finish();
  }

  finish() {
    this.typing = false;
    this.draw();
  }

  draw() {
    if (!this.typing) this.input.value = boundText(this.param, this.param.now);
  }
}
