// The row operators whose columns are independent, so that workgroups can share a row.

TABLE(RowOps, RowOp, 8);
TABLE(CopyOps, CopyOp, 8);
TABLE(PickOps, PickOp, 8);
TABLE(PickedColumns, PickedColumn, 4);
TABLE(BinaryOps, BinaryOp, 8);
TABLE(ActivateOps, ActivateOp, 8);
TABLE(RotaryOps, RotaryOp, 8);
TABLE(FoldOps, FoldOp, 8);
TABLE(MixOps, MixOp, 8);

// This invocation's first column, and the end of its workgroup's.
struct Columns {
  uint first, end;
};

#define FOR_COLUMNS(at, columns, rows) \
  for (uint at = columns.first; at < min(columns.end, rows.width); at += gl_WorkGroupSize.x)

// Four columns that are `step` apart, so that their loads wait together. Past `end` they are zero.
vec4 LoadFour(Floats row, uint first, uint step, uint end) {
  vec4 x;
  [[unroll]] for (uint at = 0; at < 4; ++at) x[at] = row.at[min(first + at * step, end - 1)];
  return mix(vec4(0), x, lessThan(first + uvec4(0, 1, 2, 3) * step, uvec4(end)));
}

void StoreFour(Floats row, uint first, uint step, uint end, vec4 x) {
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    if (first + at * step < end) row.at[first + at * step] = x[at];
  }
}

uint TableRow(PositionTable table, uint row) {
  const RowInfo info = InfoOf(row);
  if (info.position >= table.short_rows || SEQUENCE(info.sequence).has_long_prompt != 0)
    return info.position;
  return table.rows - table.short_rows + info.position;
}

void Copy(CopyOp op, uint row, Columns columns) {
  Floats source = Row(op.source, op.source_row == kSameRow       ? row
                                 : op.source_row == kRowAmongAll ? RowAmongAll(row)
                                                                 : TableRow(op.table, row));
  Floats result = Row(op.result, row);
  FOR_COLUMNS(at, columns, op.result)
    result.at[at] = op.scale * source.at[op.run == 0 ? at : at / op.run * op.run_stride + at % op.run];
}

void Pick(PickOp op, uint row, Columns columns) {
  Floats source = Row(op.source, row), result = Row(op.result, row);
  FOR_COLUMNS(at, columns, op.result) {
    const PickedColumn picked = PickedColumns(op.columns).at[at];
    result.at[at] = picked.sign * source.at[picked.column];
  }
}

float Combine(uint kind, float a, float b) {
  const bool has_nan = IsNan(a) || IsNan(b);
  switch (kind) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kMax: return has_nan ? uintBitsToFloat(kNanBits) : max(a, b);
    case kMin: return has_nan ? uintBitsToFloat(kNanBits) : min(a, b);
    case kLess: return !has_nan && a < b ? 1 : 0;
    case kEqual: return !has_nan && a == b ? 1 : 0;
    default: return MagnitudeBits(a) != 0 ? b : 0;
  }
}

void Binary(BinaryOp op, uint row, Columns columns) {
  Floats left = Row(op.left, row), right = Row(op.right, row), result = Row(op.result, row);
  const bool repeats = op.right.width != op.result.width;
  const uint step = gl_WorkGroupSize.x, end = min(columns.end, op.result.width);
  for (uint first = columns.first; first < end; first += 4 * step) {
    vec4 a = LoadFour(left, first, step, end), b;
    [[unroll]] for (uint at = 0; at < 4; ++at) {
      const uint column = min(first + at * step, end - 1);
      b[at] = right.at[repeats ? column / op.spread % op.right.width : column];
    }
    [[unroll]] for (uint at = 0; at < 4; ++at) a[at] = Combine(op.kind, a[at], b[at]);
    StoreFour(result, first, step, end, a);
  }
}

// Vulkan's division is undefined for divisors past 2^126.
float Sigmoid(float x) { return 1 / (1 + exp(min(-x, 87))); }

// From Abramowitz and Stegun's 7.1.26: within 1e-7.
float NormalCdf(float x) {
  const float z = abs(x) * 0.70710678, t = 1 / (1 + 0.3275911 * z);
  const float series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  const float tail = 0.5 * series * t * exp(-z * z);
  return x < 0 ? tail : 1 - tail;
}

// The built-in logarithm is too coarse near 1, so this sums the series of 2 atanh(e / (2 + e)).
float Softplus(float x) {
  const float e = exp(-abs(x)), s = e / (2 + e);
  float series = 0;
  [[unroll]] for (int power = 15; power > 0; power -= 2) series = series * s * s + 2.0 / power;
  return max(x, 0) + series * s;
}

float Apply(uint function, float x) {
  if (IsNan(x)) return x;
  switch (function) {
    case kSilu: return x * Sigmoid(x);
    case kGelu: return x * NormalCdf(x);
    case kGeluTanh: return x * Sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
    case kRelu: return max(x, 0);
    case kSigmoid: return Sigmoid(x);
    case kTanh: return Tanh(x);
    case kExp: return exp(x);
    case kSoftplus: return Softplus(x);
    case kAbs: return abs(x);
    case kSqrt: return x < 0 ? uintBitsToFloat(kNanBits) : sqrt(x);
    case kReciprocal: return 1 / x;
    default: return x > 0 ? log(x) : uintBitsToFloat(x < 0 ? kNanBits : kInfinityBits | 0x80000000);
  }
}

void Activate(ActivateOp op, uint row, Columns columns) {
  Floats source = Row(op.source, row), factors = Row(op.factor, row), result = Row(op.result, row);
  FOR_COLUMNS(at, columns, op.result) {
    float x = source.at[at], factor = 1;
    if (!IsNull(op.factor.first)) {
      factor = factors.at[at];
      if (op.limit != 0 && !IsNan(x) && !IsNan(factor)) {
        x = min(x, op.limit);
        factor = clamp(factor, -op.limit, op.limit);
      }
      x *= op.alpha;
      factor = (factor + op.beta) / op.alpha;
    }
    result.at[at] = Apply(op.function, x) * factor;
  }
}

void Rotary(RotaryOp op, uint row, Columns columns) {
  Floats source = Row(op.source, row), result = Row(op.result, row);
  const uint first_angle = TableRow(op.table, row) * op.pairs;
  const uint distance = op.interleaved != 0 ? 1 : op.pairs;
  FOR_COLUMNS(at, columns, op.result) {
    const uint element = at % op.head_size;
    float value = source.at[at];
    if (element < 2 * op.pairs) {
      const uint angle = first_angle + (op.interleaved != 0 ? element / 2 : element % op.pairs);
      const bool is_second = element / distance % 2 != 0;
      const float other = is_second ? source.at[at - distance] : -source.at[at + distance];
      value = value * Constants(op.cosines).at[angle] + other * Constants(op.sines).at[angle];
    }
    result.at[at] = value;
  }
}

void Fold(FoldOp op, uint row, Columns columns) {
  const RowInfo info = InfoOf(row);
  const uint end = op.kind == kCrossPages ? SEQUENCE(info.sequence).cross_length : info.position + 1;
  const uint splits = min(op.splits, CeilDiv(end, kSpanPositions)), stride = op.value_size + 2;
  const uint heads = op.result.width / op.value_size;
  Constants partials = Constants(op.partials);
  Floats result = Row(op.result, row);
  FOR_COLUMNS(at, columns, op.result) {
    const uint head = at / op.value_size, first = (row * heads + head) * op.splits * stride;
    float highest = IsNull(op.sinks) ? kLowest : Constants(op.sinks).at[head];
    float sum = IsNull(op.sinks) ? 0 : 1, total = 0;
    for (uint partial = first; partial < first + splits * stride; partial += stride) {
      const float own = partials.at[partial], next = max(highest, own);
      const float kept = exp(max(highest - next, -200)), added = exp(max(own - next, -200));
      sum = sum * kept + partials.at[partial + 1] * added;
      total = total * kept + partials.at[partial + 2 + at % op.value_size] * added;
      highest = next;
    }
    result.at[at] = total / sum;
  }
}

void Mix(MixOp op, uint row, Columns columns) {
  Floats shares = Row(op.shares, row), choices = Row(op.choices, row), result = Row(op.result, row);
  FOR_COLUMNS(at, columns, op.result) {
    float sum = 0;
    for (uint choice = 0; choice < op.choices.width; ++choice) {
      const float share = shares.at[choice];
      if (IsIndex(choices.at[choice], op.experts) && MagnitudeBits(share) != 0)
        sum += share * Row(op.members, row * op.choices.width + choice).at[at];
    }
    result.at[at] = sum;
  }
}
