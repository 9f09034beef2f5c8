// The solvers' rules. This file has no include guard: it is compiled for each SIMD target and for
// the GPU. The including namespace supplies Vector, its operations and CAFFE_LANES_FUNCTION.

// The history of a dead unit decays into the denormal numbers and sticks there, where many
// processors are a hundred times slower.
CAFFE_LANES_FUNCTION Vector Flushed(Vector value) {
  return IfThenZeroElse(Abs(value) < Splat(FLT_MIN), value);
}

CAFFE_LANES_FUNCTION Vector Average(Vector history, float decay, Vector value) {
  return Flushed(MulAdd(Splat(decay), history, Splat(1 - decay) * value));
}

template <UpdateRule kRule>
CAFFE_LANES_FUNCTION Vector Follow(const WeightUpdate& u, Vector gradient, Vector& first,
                                   Vector& second) {
  const Vector rate = Splat(u.rate), delta = Splat(u.delta), momentum = Splat(u.momentum);
  if constexpr (kRule == UpdateRule::kSgd || kRule == UpdateRule::kNesterov) {
    const Vector carried = momentum * first;
    first = Flushed(MulAdd(rate, gradient, carried));
    return kRule == UpdateRule::kSgd ? first : MulSub(Splat(1 + u.momentum), first, carried);
  } else if constexpr (kRule == UpdateRule::kAdam) {
    first = Average(first, u.momentum, gradient);
    second = Average(second, u.square_decay, gradient * gradient);
    return rate * (first / (Sqrt(second) + delta));
  } else if constexpr (kRule == UpdateRule::kAdaDelta) {
    first = Average(first, u.momentum, gradient * gradient);
    const Vector step = gradient * Sqrt((second + delta) / (first + delta));
    second = Average(second, u.momentum, step * step);
    return rate * step;
  } else {
    first = kRule == UpdateRule::kAdaGrad ? MulAdd(gradient, gradient, first)
                                          : Average(first, u.momentum, gradient * gradient);
    return rate * (gradient / (Sqrt(first) + delta));
  }
}

// What to subtract from the weight. It advances the two histories.
template <UpdateRule kRule>
CAFFE_LANES_FUNCTION Vector Step(const WeightUpdate& u, Vector weight, Vector diff, Vector& first,
                                 Vector& second) {
  Vector gradient = diff * Splat(u.gradient_scale);
  if (u.l2_decay != 0) gradient = MulAdd(Splat(u.l2_decay), weight, gradient);
  if (u.l1_decay != 0) {
    const Vector sign = IfThenZeroElse(weight == Zeros(), CopySign(Splat(1), weight));
    gradient = MulAdd(Splat(u.l1_decay), sign, gradient);
  }
  const Vector step = Follow<kRule>(u, gradient, first, second);
  return u.shrink != 0 ? MulAdd(Splat(u.shrink), weight, step) : step;
}
